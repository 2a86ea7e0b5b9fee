"""`env.KernelPackage`."""

import os
from collections.abc import Sequence
from typing import Any

import SCons.Errors

from kbake.bake.project import Project
from kbake.model.errors import KbakeError, describe_os_error
from kbake.model.package import Package
from kbake.tool.graph import Graph
from kbake.tool.session import requested_targets, workspace_of


def KernelPackage(
    env: Any,
    name: str,
    version: str,
    *,
    license: str | None = None,
    kernels: Any = "kernels",
    arch_profiles: Any = "arch_profiles",
    source_dirs: Sequence[Any] = (),
    standalone: bool = True,
) -> list[Any]:
    """Declares a kernel library, and returns the nodes of its archives.

    Folders are relative to the SConscript. With `standalone=False`, the job count, `Default` and unknown
    variables are left alone, and the aliases start with the package's name.
    """

    def folder(path: Any) -> str:
        return str(env.Dir(os.fspath(path) if isinstance(path, os.PathLike) else path).srcnode().abspath)

    prefix = "" if standalone else f"{name}-"
    requested = requested_targets()
    workspace = None
    try:
        workspace = workspace_of(env, standalone=standalone, listing=requested == [f"{prefix}list"])
        package = Package(name, workspace.settings.version or version, license)
        extra = [folder(each) for each in env.Flatten([source_dirs])]
        project = Project(workspace, package, folder(kernels), folder(arch_profiles), extra)
        return Graph(env, project, prefix).declare(requested)
    except (KbakeError, OSError) as error:
        message = describe_os_error(error) if isinstance(error, OSError) else str(error)
        if workspace:
            workspace.report.errors.append(message)
        raise SCons.Errors.StopError(message) from None
