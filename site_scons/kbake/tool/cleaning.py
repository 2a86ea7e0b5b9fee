"""-c removes what was delivered, and keeps the store. Without arch=, it covers every arch."""

import os
from collections.abc import Mapping

from kbake.build.delivered import Delivered
from kbake.build.exports import declare_exports
from kbake.build.folders import Folders
from kbake.build.install import Installation, list_path
from kbake.build.kernel_dbs import delivered_dbs
from kbake.build.project import Project
from kbake.build.report import may_replace_report
from kbake.model.job import SIDE_FILE_FOLDER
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
    exports = declare_exports(package, project.archs(targets), settings, session.environ, None) if targets else {}
    files = [f"{folders.dist}/{export.path}" for each in exports.values() for export in each]
    kdb_folders = {os.path.dirname(path) for path in files if path.endswith(".kdb")}
    delivered = [path for target in targets for path in delivered_dbs(session.saved.records, package.name, target)]
    files += [path for path in delivered if os.path.dirname(path) in kdb_folders]
    files += filter(may_replace_report, [f"{folders.build}/report.json"])
    files += [list_path(folders, package, target) for target in targets]

    def delivered_in(tree: str) -> list[Node]:
        return list(map(fs.Entry, Delivered(folders.build).removable(tree)))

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
