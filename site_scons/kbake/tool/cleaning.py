"""-c removes what was delivered, and keeps the store. Without arch=, it covers every arch."""

import os
from collections.abc import Mapping

from kbake.model.job import SIDE_FILE_FOLDER
from kbake.pipeline.delivered import Delivered
from kbake.pipeline.exports import declare_exports
from kbake.pipeline.folders import Folders
from kbake.pipeline.install import Installation, list_path
from kbake.pipeline.project import Project
from kbake.pipeline.report import may_replace_report
from kbake.tool.nodes import Environment, Node
from kbake.tool.session import Session


def declare_cleaning(
    env: Environment, session: Session, project: Project, aliases: Mapping[str, Node], named: Mapping[str, str]
) -> list[Node]:
    """Returns the archives' nodes. `named` has the folder of each target that the command line names."""
    folders, settings, package, fs = session.folders, session.settings, project.spec.package, env.fs
    chosen = () if "all" in settings.arch else settings.arch
    targets = project.targets(chosen or _built(project, folders))
    archives = [session.nodes.file(f"{folders.archives}/{package.archive_name(target)}") for target in targets]
    exports = declare_exports(project.export_options(targets)) if targets else []
    delivered, files = Delivered(folders.build), [f"{folders.dist}/{export.path}" for export in exports]
    for export in exports:
        files += delivered.companions(os.path.dirname(f"{folders.dist}/{export.path}"), export.path)
    files += filter(may_replace_report, [f"{folders.build}/report.json"])
    files += [list_path(folders, package, target) for target in targets]

    def delivered_in(tree: str) -> list[Node]:
        return list(map(fs.Entry, delivered.removable(tree)))

    trees = [node for name in ("targets", SIDE_FILE_FOLDER) for node in delivered_in(f"{folders.build}/{name}")]
    env.Clean(
        [aliases["package"], fs.Dir("#")], [*archives, *map(session.nodes.file, files), *trees]
    )  # "#" is for `scons -c .`
    env.Depends(aliases["install"], aliases["package"])
    installation = Installation(package, project.profiles, folders, settings, session.environ)
    env.Clean(aliases["install"], list(map(fs.File, installation.installed_files(chosen))))
    for name, folder in named.items():
        env.Clean(aliases[name], delivered_in(folder))
    return archives


def _built(project: Project, folders: Folders) -> list[str]:
    names = [name for folder in (folders.dist, f"{folders.build}/archives") for name in project.snapshot.names(folder)]
    return [arch for arch in map(project.spec.package.arch_in, names) if arch.partition(":")[0] in project.profiles]
