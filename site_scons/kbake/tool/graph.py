"""Declares one package's nodes and aliases. Nothing is planned until SCons reaches them."""

from collections.abc import Sequence
from functools import partial

from SCons.Script import GetOption

from kbake.formats.interface import Export
from kbake.model.errors import KbakeError
from kbake.model.target import TargetId
from kbake.pipeline.exports import declare_exports
from kbake.pipeline.spec import PackageSpec
from kbake.pipeline.work import Steps, in_background
from kbake.tool.cleaning import declare_cleaning
from kbake.tool.inputs import PackageInputs
from kbake.tool.nodes import Environment, Marker, Node
from kbake.tool.requested import named_targets, other_archives
from kbake.tool.session import Session
from kbake.tool.stages import Stages

_NO_ARCH = "no arch is named, and kbake never probes a device; add arch=gfx90a, a list, or arch=all"


class Graph:
    def __init__(self, env: Environment, session: Session, spec: PackageSpec, inputs: PackageInputs) -> None:
        self._env = env
        self._session = session
        self._nodes = session.nodes
        self._spec = spec
        self._inputs = inputs
        self._stages = Stages(env, session, spec, inputs)
        self._name = spec.package.name
        self._prefix = "" if spec.standalone else f"{self._name}-"
        self._project = session.project(spec)
        self._targets: list[TargetId] = []
        self._refusal: KbakeError | None = None
        """What keeps the package from being built. It is raised only if the build comes to the package."""
        self._wanted: set[TargetId] = set()
        self._installing = False

    def declare(self, requested: Sequence[str]) -> list[Node]:
        """Returns the archives' nodes."""
        if GetOption("help"):
            return []
        if self._spec.standalone:
            self._env.Default(self._alias("package", []))
        stages, named = self._stages, named_targets(requested, self._session, self._project, self._prefix)
        if GetOption("clean"):
            aliases = {name: self._alias(name, []) for name in ("package", "compile", "install", "list", *named)}
            return declare_cleaning(self._env, self._session, self._project, aliases, named)
        exports = self._find_outputs()
        self._refuse_other_archives(requested)
        for name, folder in named.items():
            stage = stages.after_inputs(name, partial(self._build_named, name, folder))
            self._alias(name, [stages.saving([stages.checked(stage)])])
        self._alias("list", [stages.after_inputs(f"{self._prefix}list", self._list, writes=False)])
        return self._declare_files(exports)

    def _find_outputs(self) -> list[Export]:
        """Finds the archs, and returns the exports. Each comes after those that it holds."""
        session = self._session
        try:
            if not session.settings.arch:
                raise KbakeError(_NO_ARCH)
            self._targets = self._project.targets(session.settings.arch)
            if session.settings.format == ("kbake",):
                return []
            return declare_exports(self._project.export_options(self._targets))
        except KbakeError as error:
            self._refusal = error
            return []

    def _declare_files(self, exports: Sequence[Export]) -> list[Node]:
        folders, name, stages = self._session.folders, self._name, self._stages
        plan = stages.after_inputs(f"plan {name}", self._plan, writes=not self._refusal)
        compiled, archives = [], {}
        for target in self._targets:
            wanted = Marker(self._nodes, f"{name} for {target}", partial(self._wanted.add, target))
            stage = stages.after(f"compile {name} for {target}", partial(self._compile, target), [wanted, plan])
            compiled.append(stages.checked(stage))
            path = f"{folders.archives}/{self._spec.package.archive_name(target)}"
            archives[target] = stages.file(path, partial(self._pack, target), compiled[-1:])
        files: dict[str, Node] = {}
        for export in exports:
            inputs = [*(archives[each] for each in export.archs), *(files[each] for each in export.inputs)]
            files[export.path] = stages.file(
                f"{folders.dist}/{export.path}", partial(self._export, export.path), inputs
            )
        # These come first, so that all archs are planned together, and all mistakes are reported before any compile.
        everything = [Marker(self._nodes, name, lambda: self._wanted.update(self._targets)), plan]
        installing = Marker(self._nodes, name, lambda: setattr(self, "_installing", True))
        packaged = [*archives.values(), *files.values()]
        install = stages.after(
            f"install {name}", lambda: stages.package.install(self._targets), [*everything, *packaged]
        )
        aliases = [
            self._alias("compile", [*everything, *compiled, stages.saving([plan, *compiled])]),
            self._alias("package", [*everything, *packaged, stages.saving([plan, *packaged])]),
            self._alias("install", [installing, install, stages.saving([install])]),
        ]
        self._inputs.products += [*packaged, *(node for alias in aliases for node in alias)]
        return list(archives.values())

    def _plan(self) -> Steps[bool]:
        wanted, installing = [target for target in self._targets if target in self._wanted], self._installing
        self._wanted.clear()
        self._installing = False
        if self._refusal:
            raise self._refusal
        return (yield from self._stages.package.plan(wanted, self._targets, installing=installing))

    def _compile(self, target: TargetId) -> Steps[bool]:
        self._wanted.discard(target)
        yield from self._stages.package.plan([target], self._targets)
        try:
            return (yield from self._stages.package.compile(target))
        except KbakeError as error:
            if not (missed := self._inputs.undeclared_named_in(str(error))):
                raise
            raise type(error)(f"{error}\n{missed} is made by another builder; name it in depends=") from None

    def _pack(self, target: TargetId) -> Steps[bool]:
        return self._stages.package.pack(target)

    def _export(self, path: str) -> Steps[bool]:
        return self._stages.package.export(path, self._targets)

    def _build_named(self, name: str, folder: str) -> Steps[bool]:
        return self._session.build.named_targets(self._spec).build(name, folder)

    def _list(self) -> Steps[bool]:
        self._session.has_listed = True
        if self._refusal and not self._targets:
            raise self._refusal
        names = yield from in_background(partial(self._session.build.named_targets(self._spec).names, self._targets))
        print("".join(f"{self._prefix}{name}\n" for name in names), end="")
        return True

    def _alias(self, name: str, nodes: Sequence[Node]) -> Node:
        return self._env.Alias(self._prefix + name, list(nodes))

    def _refuse_other_archives(self, requested: Sequence[str]) -> None:
        """Refuses a target that names another arch's archive.

        To SCons, an archive of an arch that is not named is a source file, and up to date however stale.
        """
        for word, arch in other_archives(requested, self._session, self._project, self._targets):
            if self._refusal and self._session.settings.arch:
                raise self._refusal
            raise KbakeError(f"{word} is for an arch that is not named; add arch={arch}")
