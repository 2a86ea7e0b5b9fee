"""Declares one package's nodes and aliases. Nothing is planned until SCons reaches them."""

import os
from collections.abc import Callable, Sequence
from functools import partial

from SCons.Script import GetOption

from kbake.build.exports import declare_exports
from kbake.build.package_build import PackageBuild
from kbake.build.spec import PackageSpec
from kbake.build.work import Steps, in_background
from kbake.model.errors import KbakeError
from kbake.model.name_patterns import split_target_name
from kbake.model.target import TargetId
from kbake.tool.cleaning import declare_cleaning
from kbake.tool.inputs import PackageInputs
from kbake.tool.nodes import Environment, Marker, Node, Stage
from kbake.tool.session import Session

_NO_ARCH = "no arch is named, and kbake never probes a device; add arch=gfx90a, a list, or arch=all"


class Graph:
    def __init__(self, env: Environment, session: Session, spec: PackageSpec, inputs: PackageInputs) -> None:
        self._env = env
        self._session = session
        self._nodes = session.nodes
        self._spec = spec
        self._inputs = inputs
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
        words = [word.removeprefix(self._prefix) for word in requested if word.startswith(self._prefix)]
        named = {word: self._folder_of(word) for word in words if self._is_target_name(word)}
        if GetOption("clean"):
            aliases = {name: self._alias(name, []) for name in ("package", "compile", "install", "list", *named)}
            return declare_cleaning(self._env, self._session, self._project, aliases, named)
        exports = self._find_outputs()
        self._refuse_other_archives(requested)
        for name, folder in named.items():
            stage = self._after_inputs(name, partial(self._build_named, name, folder))
            self._alias(name, [self._saving([self._checked(stage)])])
        self._alias("list", [self._after_inputs(f"{self._prefix}list", self._list)])
        return self._declare_files(exports)

    @property
    def _package(self) -> PackageBuild:
        return self._session.build.package(self._spec)

    def _find_outputs(self) -> dict[str, tuple[TargetId, ...]]:
        """Finds the archs. Returns the path of each export, with the archs that it is made from."""
        session = self._session
        try:
            if not session.settings.arch:
                raise KbakeError(_NO_ARCH)
            self._targets = self._project.targets(session.settings.arch)
            if session.settings.format == ("kbake",):
                return {}
            archs = self._project.archs(self._targets)
            exports = declare_exports(self._spec.package, archs, session.settings, session.environ, None)
            return {export.path: export.archs for each in exports.values() for export in each}
        except KbakeError as error:
            self._refusal = error
            return {}

    def _declare_files(self, exports: dict[str, tuple[TargetId, ...]]) -> list[Node]:
        folders, name = self._session.folders, self._name
        plan = self._after_inputs(f"plan {name}", self._plan)
        compiled, archives = [], {}
        for target in self._targets:
            wanted = Marker(self._nodes, f"{name} for {target}", partial(self._wanted.add, target))
            stage = self._stage(f"compile {name} for {target}", partial(self._compile, target), [wanted, plan])
            compiled.append(self._checked(stage))
            path = f"{folders.archives}/{self._spec.package.archive_name(target)}"
            archives[target] = self._file(path, partial(self._pack, target), compiled[-1:])
        files = [
            self._file(f"{folders.dist}/{path}", partial(self._export, path), [archives[each] for each in archs])
            for path, archs in exports.items()
        ]
        # These come first, so that all archs are planned together, and all mistakes are reported before any compile.
        everything = [Marker(self._nodes, name, lambda: self._wanted.update(self._targets)), plan]
        installing = Marker(self._nodes, name, lambda: setattr(self, "_installing", True))
        packaged = [*archives.values(), *files]
        install = self._stage(f"install {name}", lambda: self._package.install(self._targets), [*everything, *packaged])
        aliases = [
            self._alias("compile", [*everything, *compiled, self._saving([plan, *compiled])]),
            self._alias("package", [*everything, *packaged, self._saving([plan, *packaged])]),
            self._alias("install", [installing, install, self._saving([install])]),
        ]
        self._inputs.products += [*packaged, *(node for alias in aliases for node in alias)]
        return list(archives.values())

    def _plan(self) -> Steps[bool]:
        wanted, installing = [target for target in self._targets if target in self._wanted], self._installing
        self._wanted.clear()
        self._installing = False
        if self._refusal:
            raise self._refusal
        yield from self._session.build.begin()
        return (yield from self._package.plan(wanted, self._targets, installing=installing))

    def _compile(self, target: TargetId) -> Steps[bool]:
        self._wanted.discard(target)
        yield from self._package.plan([target], self._targets)
        try:
            return (yield from self._package.compile(target))
        except KbakeError as error:
            if not (missed := self._inputs.undeclared_named_in(str(error))):
                raise
            raise type(error)(f"{error}\n{missed} is made by another builder; name it in depends=") from None

    def _checked(self, compiled: Node) -> Stage:
        """Has SCons make the files that the kernels turn out to read, and fails if that changes one of them."""
        read: dict[str, Node] = {}

        def find() -> None:
            read.clear()
            read.update(self._inputs.undeclared_among(self._package.project.snapshot.known_files))

        def compare() -> Steps[bool]:
            for path, node in read.items():
                if self._package.project.snapshot.has_changed(path):
                    raise KbakeError(f"{node} was made anew after the kernels had read it; name it in depends=")
            yield from ()
            return False

        found = Marker(self._nodes, str(compiled), find, lambda: [compiled])
        return Stage(self._nodes, str(compiled), compare, lambda: [found, *read.values()])

    def _pack(self, target: TargetId) -> Steps[bool]:
        return self._package.pack(target)

    def _export(self, path: str) -> Steps[bool]:
        return self._package.export(path, self._targets)

    def _build_named(self, name: str, folder: str) -> Steps[bool]:
        yield from self._session.build.begin()
        return (yield from self._session.build.named_targets(self._spec).build(name, folder))

    def _list(self) -> Steps[bool]:
        self._session.has_listed = True
        if self._refusal and not self._targets:
            raise self._refusal
        names = yield from in_background(partial(self._session.build.named_targets(self._spec).names, self._targets))
        print("".join(f"{self._prefix}{name}\n" for name in names), end="")
        return True

    def _save(self) -> Steps[bool]:
        yield from self._session.build.save()
        if GetOption("interactive"):
            self._session.build.run.sum_up()
            self._session.prepare_for_prompt()
        return False

    def _stage(self, name: str, steps: Callable[[], Steps[bool]], after: Sequence[Node]) -> Stage:
        return Stage(self._nodes, name, partial(self._run_stage, steps), lambda: after)

    def _after_inputs(self, name: str, steps: Callable[[], Steps[bool]]) -> Stage:
        def after() -> list[Node]:
            return [self._session.start, *self._inputs.nodes()]

        return Stage(self._nodes, name, partial(self._run_stage, steps), after)

    def _saving(self, after: Sequence[Node]) -> Stage:
        return Stage(self._nodes, "kbake's report", self._save, lambda: after)

    def _run_stage(self, steps: Callable[[], Steps[bool]]) -> Steps[bool]:
        session = self._session
        if session.is_dry and self._inputs.were_out_of_date():
            return True  # a dry run makes no inputs, so what follows from new ones cannot be worked out
        session.running_stages += 1
        try:
            if session.build.run.is_building:
                yield from session.build.begin()  # the folder may have been released for the prompt
            return (yield from steps())
        finally:
            session.running_stages -= 1

    def _file(self, path: str, prepare: Callable[[], Steps[bool]], after: Sequence[Node]) -> Node:
        """A file that stays as it is until its action replaces it with one that `prepare` has made."""
        node, shown = self._nodes.file(path), self._session.folders.shown(path)
        is_stale = False

        def decide() -> Steps[bool]:
            nonlocal is_stale
            is_stale = yield from self._run_stage(prepare)
            node.set_always_build(is_stale)
            return is_stale

        def preview() -> str | None:
            return f"would write {shown}" if is_stale and self._session.is_dry else None

        self._nodes.attach(node, lambda: self._package.publish(path), preview)
        self._env.Depends(node, Stage(self._nodes, f"pack {shown}", decide, lambda: after))
        self._env.Precious(node)
        self._env.NoCache(node)
        return node

    def _alias(self, name: str, nodes: Sequence[Node]) -> Node:
        return self._env.Alias(self._prefix + name, list(nodes))

    def _is_target_name(self, word: str) -> bool:
        """In a larger build the word may be another package's: lib-extra's names start with lib's prefix too."""
        parts = split_target_name(word)
        return bool(parts and (self._spec.standalone or parts[0] in self._project.snapshot.names(self._spec.kernels)))

    def _folder_of(self, name: str) -> str:
        """Where a named target's objects go. Two packages may have a target of one name."""
        parts, session = split_target_name(name), self._session
        earlier = [spec for spec in session.specs if spec.standalone and spec != self._spec]
        is_taken = parts and any(parts[0] in session.project(spec).solver_folders() for spec in earlier)
        return f"{session.folders.build}/targets/{f'{self._name}-' if is_taken else self._prefix}{name}"

    def _refuse_other_archives(self, requested: Sequence[str]) -> None:
        """To SCons, an archive of an arch that is not named is a source file, and up to date however stale."""
        folders = self._session.folders
        for word in requested:
            folder, name = os.path.split(os.path.normpath(os.path.join(folders.root, word)))
            arch = self._spec.package.arch_in(name)
            is_foreign = arch and folder == folders.dist and arch not in map(str, self._targets)
            if is_foreign and arch.partition(":")[0] in self._project.profiles:
                raise (
                    self._refusal
                    if self._refusal and self._session.settings.arch
                    else KbakeError(f"{word} is for an arch that is not named; add arch={arch}")
                )
