"""Makes the nodes that run one package's steps, and gives each what it needs around them."""

from collections.abc import Callable, Sequence
from functools import partial

from SCons.Script import GetOption

from kbake.model.errors import KbakeError
from kbake.pipeline.package_build import PackageBuild
from kbake.pipeline.spec import PackageSpec
from kbake.pipeline.work import Steps
from kbake.tool.inputs import PackageInputs
from kbake.tool.nodes import Environment, Marker, Node, Stage
from kbake.tool.session import Session

MakeSteps = Callable[[], Steps[bool]]


class Stages:
    def __init__(self, env: Environment, session: Session, spec: PackageSpec, inputs: PackageInputs) -> None:
        self._env = env
        self._session = session
        self._nodes = session.nodes
        self._spec = spec
        self._inputs = inputs

    @property
    def package(self) -> PackageBuild:
        """The package's part of the build which is going on."""
        return self._session.build.package(self._spec)

    def after(self, name: str, steps: MakeSteps, before: Sequence[Node]) -> Stage:
        return Stage(self._nodes, name, partial(self._run, steps), lambda: before)

    def after_inputs(self, name: str, steps: MakeSteps, *, writes: bool = True) -> Stage:
        """A stage that writes nothing does not wait for another build in the same folder."""

        def before() -> list[Node]:
            return [self._session.start, *self._inputs.nodes()]

        return Stage(self._nodes, name, partial(self._run, steps, writes=writes), before)

    def saving(self, before: Sequence[Node]) -> Stage:
        """Writes the build's records and its report."""
        return Stage(self._nodes, "kbake's report", self._save, lambda: before)

    def checked(self, compiled: Node) -> Stage:
        """Has SCons make the files that the kernels turn out to read, and fails if that changes one of them."""
        read: dict[str, Node] = {}

        def find() -> None:
            read.clear()
            read.update(self._inputs.undeclared_among(self.package.project.snapshot))

        def compare() -> Steps[bool]:
            for path, node in read.items():
                if self.package.project.snapshot.has_changed(path):
                    raise KbakeError(f"{node} was made anew after the kernels had read it; name it in depends=")
            yield from ()
            return False

        found = Marker(self._nodes, str(compiled), find, lambda: [compiled])
        return Stage(self._nodes, str(compiled), compare, lambda: [found, *read.values()])

    def file(self, path: str, prepare: MakeSteps, before: Sequence[Node]) -> Node:
        """A file that stays as it is until its action replaces it with one that `prepare` has made."""
        node, shown = self._nodes.file(path), self._session.folders.shown(path)
        is_stale = False

        def decide() -> Steps[bool]:
            nonlocal is_stale
            is_stale = yield from self._run(prepare)
            node.set_always_build(is_stale)
            return is_stale

        def preview() -> str | None:
            return f"would write {shown}" if is_stale and self._session.is_dry else None

        self._nodes.attach(node, lambda: self.package.publish(path), preview)
        self._env.Depends(node, Stage(self._nodes, f"pack {shown}", decide, lambda: before))
        self._env.Precious(node)
        self._env.NoCache(node)
        return node

    def _run(self, steps: MakeSteps, *, writes: bool = True) -> Steps[bool]:
        session = self._session
        if session.is_dry and self._inputs.were_out_of_date():
            return True  # a dry run makes no inputs, so what follows from new ones cannot be worked out
        session.running_stages += 1
        try:
            if writes:  # not only the first stage, because --interactive releases the folder for its prompt
                yield from session.build.begin()
            return (yield from steps())
        finally:
            session.running_stages -= 1

    def _save(self) -> Steps[bool]:
        yield from self._session.build.save()
        if GetOption("interactive"):
            self._session.build.run.sum_up()
            self._session.prepare_for_prompt()
        return False
