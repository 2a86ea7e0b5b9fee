"""-c removes what was delivered, and keeps the store. Without arch=, it covers every arch."""

from collections.abc import Mapping
from typing import Any

from kbake.build.exports import declare_exports
from kbake.build.install import installed_files, list_path
from kbake.build.pack import Pack
from kbake.build.project import Project
from kbake.tool.builders import file_node


def declare_cleaning(env: Any, project: Project, aliases: Mapping[str, Any], folders: Mapping[str, str]) -> list[Any]:
    """Returns the archives' nodes. `folders` has the folder of each target that the command line names."""
    workspace, fs = project.workspace, env.fs
    named = () if "all" in workspace.settings.arch else workspace.settings.arch
    archs = project.archs(named or _built(project))
    archives = [file_node(env, Pack(project, arch, ()).output.path) for arch in archs]
    exports = declare_exports(project, archs).values() if archs else ()
    files = [f"{workspace.dist_dir}/{export.path}" for each in exports for export in each]
    files += [f"{workspace.build_dir}/report.json", *(list_path(project, arch.target) for arch in archs)]
    delivered = [*archives, *(file_node(env, path) for path in files), fs.Dir(f"{workspace.build_dir}/targets")]
    env.Clean([aliases["package"], fs.Dir("#")], delivered)  # the second is for `scons -c .`
    env.Depends(aliases["install"], aliases["package"])
    env.Clean(aliases["install"], list(map(fs.File, installed_files(project, named))))
    for name, folder in folders.items():
        env.Clean(aliases[name], fs.Dir(folder))
    return archives


def _built(project: Project) -> list[str]:
    workspace = project.workspace
    folders = (workspace.dist_dir, f"{workspace.build_dir}/archives")
    archs = [project.package.arch_in(name) for folder in folders for name in workspace.snapshot.names(folder)]
    return [arch for arch in archs if arch.partition(":")[0] in project.profiles]
