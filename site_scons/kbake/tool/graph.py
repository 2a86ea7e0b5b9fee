"""Declares one package's nodes and aliases."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

from SCons.Script import GetOption

from kbake.build.exports import Delivery, declare_exports
from kbake.build.install import Installation
from kbake.build.output import Output
from kbake.build.pack import Pack
from kbake.build.project import Project
from kbake.build.survey import count, find_target, survey, target_names
from kbake.build.unit import Unit
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.naming import split_target_name
from kbake.tool.builders import Builders, file_node
from kbake.tool.cleaning import declare_cleaning
from kbake.tool.session import cancel_on_interrupt

_ALIASES = ("package", "compile", "install", "list")
_NO_ARCH = "no arch is named, and kbake never probes a device; add arch=gfx90a, a list, or arch=all"


class Graph:
    def __init__(self, env: Any, project: Project, prefix: str) -> None:
        self._env = env
        self._project = project
        self._workspace = project.workspace
        self._prefix = prefix
        self._builders = Builders(env, project.workspace, dry_run=bool(GetOption("no_exec")))
        self._units: dict[tuple[str, Arch], Unit] = {}
        self._job_nodes: dict[Unit, list[Any]] = {}

    def declare(self, requested: Sequence[str]) -> list[Any]:
        """Returns the archives' nodes. Only what the command line could need is planned."""
        if GetOption("help"):
            return []
        prefix, project = self._prefix, self._project
        if not prefix:
            self._env.Default(self._alias("package", []))
        ours = [word.removeprefix(prefix) for word in requested if word.startswith(prefix)]
        names = [word for word in ours if self._is_target_name(word)]
        if GetOption("clean"):
            aliases = {name: self._alias(name, []) for name in (*_ALIASES, *names)}
            return declare_cleaning(self._env, project, aliases, {name: self._folder_of(name) for name in names})
        archs = project.archs(self._workspace.settings.arch) if self._workspace.settings.arch else []
        self._refuse_other_archives(requested, archs)
        paths = [Pack(project, arch, ()).output.path for arch in archs]
        if not self._workspace.settings.arch:
            self._declare_refusal(_NO_ARCH, ())
        elif refusal := self._refusal_if_used(bool(names) or any(word in _ALIASES for word in ours)):
            self._declare_refusal(refusal, paths)
        else:
            if "list" in ours:
                text = "\n".join(prefix + name for name in target_names(project, archs))
                self._alias("list", [self._builders.task("list the targets", partial(print, text))])
            only_named = requested and len(names) + ours.count("list") == len(requested)
            if not (only_named or self._workspace.mode.listing):
                self._declare_packages(archs, installing="install" in ours)
        self._declare_named(names)
        if self._workspace.progress.total and not self._workspace.mode.read_only:
            cancel_on_interrupt(self._workspace)
        return [file_node(self._env, path) for path in paths]

    def _alias(self, name: str, nodes: Sequence[Any]) -> Any:
        return self._env.Alias(self._prefix + name, list(nodes))

    def _is_target_name(self, word: str) -> bool:
        """In a larger build the word may be another package's: lib-extra's names start with lib's prefix too."""
        parts = split_target_name(word)
        if parts and self._prefix:
            return parts[0] in self._workspace.snapshot.names(self._project.kernels)
        return bool(parts)

    def _folder_of(self, name: str) -> str:
        return f"{self._workspace.build_dir}/targets/{self._prefix}{name}"

    def _refusal_if_used(self, is_requested: bool) -> str:
        """In a larger build, solver= and exclude= may be meant for another package."""
        settings = self._workspace.settings
        if self._prefix and not is_requested and (settings.solver or settings.exclude):
            try:
                self._project.solvers()
            except KbakeError as error:
                return str(error)
        return ""

    def _declare_refusal(self, message: str, paths: Sequence[str]) -> None:
        """The aliases and those files fail, if the build comes to them."""

        def refuse() -> None:
            raise KbakeError(message)

        for alias in _ALIASES:
            self._alias(alias, [self._builders.task(self._prefix + alias, refuse)])
        for path in paths:
            self._builders.file(path, refuse, ())

    def _refuse_other_archives(self, requested: Sequence[str], archs: Sequence[Arch]) -> None:
        """To SCons, an archive of an arch that is not named is a source file, and up to date however stale."""
        workspace, project = self._workspace, self._project
        for word in requested:
            folder, name = os.path.split(os.path.normpath(os.path.join(workspace.root, word)))
            arch = project.package.arch_in(name)
            is_ours = arch and folder == workspace.dist_dir and arch.partition(":")[0] in project.profiles
            if is_ours and arch not in (str(each.target) for each in archs):
                raise KbakeError(f"{word} is for an arch that is not named; add arch={arch}")

    def _declare_packages(self, archs: Sequence[Arch], *, installing: bool) -> None:
        project = self._project
        exports = declare_exports(project, archs)
        packs = survey(project, archs)
        archives: dict[Pack, Any] = {}
        for pack in packs:
            for unit in pack.units:
                self._units[unit.solver, unit.arch] = unit
                self._job_nodes[unit] = self._builders.compile(unit, list(unit.stale)) if unit.stale else []
            archives[pack] = self._file(pack, [node for unit in pack.units for node in self._job_nodes[unit]])
        deliveries = [Delivery(project, export, packs) for each in exports.values() for export in each]
        files = [self._file(each, [archives[pack] for pack in each.packs]) for each in deliveries]
        finishing = [
            self._builders.task(f"index {unit.solver} for {unit.arch.target}", partial(_finish, unit), nodes)
            for unit, nodes in self._job_nodes.items()
            if nodes
        ]
        self._alias("compile", finishing)
        packaged = [*archives.values(), *files]
        self._alias("package", packaged)
        installation = Installation(project, packs, exports)
        # is_fresh comes first because it refuses a bad PREFIX, which should not have to wait for the compiles.
        if installing and installation.is_fresh() and not any(node.has_builder() for node in packaged):
            self._alias("install", packaged)
        else:
            name = f"install {project.package.name} {project.package.version}"
            self._alias("install", [self._builders.task(name, installation.write, packaged)])

    def _file(self, product: Pack | Delivery, after: Sequence[Any]) -> Any:
        """A fresh file gets no builder, so SCons needs no record of its own to leave it alone."""
        if product.is_fresh():
            return self._env.fs.File(product.output.path)
        return self._builders.file(product.output.path, product.write, after)

    def _declare_named(self, names: Sequence[str]) -> None:
        found = {name: find_target(self._project, name, self._units) for name in names}
        for unit in dict.fromkeys(unit for unit, _ in found.values() if unit not in self._job_nodes):
            targets = [target for each, target in found.values() if each is unit]
            jobs = sorted({job for target in targets for job in target.jobs})
            count(unit, len(targets), len(jobs), (job for job in jobs if job in unit.stale))
            self._job_nodes[unit] = self._builders.compile(unit, [job for job in jobs if job in unit.stale])
        for name, (unit, target) in found.items():
            self._alias(name, [self._object(name, n, unit, job) for n, job in enumerate(target.jobs)])

    def _object(self, name: str, number: int, unit: Unit, job: int) -> Any:
        """A named target's object, as a file to look at."""
        output = Output(self._workspace, f"{self._folder_of(name)}/{number}.co")
        expansion = unit.expand()

        def context() -> str | None:
            result = expansion.ledger.results[job]
            return result and result.sha256

        def copy(path: str) -> None:
            code = expansion.code(job)
            with open(path, "wb") as file:
                file.write(code)

        if context() and output.is_fresh(context()):
            return self._env.fs.File(output.path)
        return self._builders.file(output.path, lambda: output.write(context(), copy), self._job_nodes[unit])


def _finish(unit: Unit) -> None:
    unit.finish()
