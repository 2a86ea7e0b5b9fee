"""`env.KernelPackage`."""

import os
from collections.abc import Sequence
from typing import Any

import SCons.Errors
import SCons.Node.FS

from kbake.build.project import Project
from kbake.model.errors import KbakeError, brief, describe_os_error
from kbake.model.package import Package
from kbake.tool.graph import Graph
from kbake.tool.session import requested_targets, workspace_of


def KernelPackage(
    env: Any,
    name: str,
    version: str,
    *,
    license: str | None = None,
    license_files: Any = (),
    maintainer: str | None = None,
    summary: str | None = None,
    url: str | None = None,
    kernels: Any = "kernels",
    arch_profiles: Any = "arch_profiles",
    source_dirs: Sequence[Any] = (),
    standalone: bool = True,
) -> list[Any]:
    """Declares a kernel library, and returns the nodes of its archives.

    Paths are relative to the SConscript. With `standalone=False`, the job count, `Default` and unknown
    variables are left alone, and the aliases start with the package's name.
    """

    def source(kind: Any, path: Any) -> str:
        return str(kind(os.fspath(path) if isinstance(path, os.PathLike) else path).srcnode().abspath)

    def folder(path: Any) -> str:
        return source(env.Dir, path)

    def license_file(path: Any) -> str:
        if not isinstance(path, str | os.PathLike | SCons.Node.FS.Base):
            raise KbakeError(f"bad license_files {brief(path)}; give a list of paths, such as ['LICENSE']")
        return source(env.fs.Entry, path)

    prefix = "" if standalone else f"{name}-"
    requested = requested_targets()
    workspace = None
    try:
        workspace = workspace_of(env, standalone=standalone, listing=requested == [f"{prefix}list"])
        texts = tuple(map(license_file, env.Flatten([license_files or ()])))
        package = Package(name, workspace.settings.version or version, license, maintainer, summary, url, texts)
        if name in workspace.packages:
            raise KbakeError(f"the package {name} is declared twice; give each KernelPackage a name of its own")
        workspace.packages.add(name)
        extra = [folder(each) for each in env.Flatten([source_dirs])]
        project = Project(workspace, package, folder(kernels), folder(arch_profiles), extra)
        return Graph(env, project, prefix).declare(requested)
    except (KbakeError, OSError) as error:
        message = describe_os_error(error) if isinstance(error, OSError) else str(error)
        if workspace:
            workspace.report.errors.append(message)
        raise SCons.Errors.StopError(message) from None
