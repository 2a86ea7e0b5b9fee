"""The builders that compile and pack.

kbake has decided what is stale before a node is made, so every node made here is built.
"""

from collections.abc import Callable, Sequence
from typing import Any

import SCons.Errors
import SCons.Node.Python
from SCons.Script import Action, Builder

from kbake.build.unit import Unit
from kbake.build.workspace import Workspace
from kbake.model.errors import KbakeError, describe_os_error

# A node costs SCons about 11 kB and a millisecond, so in a large build each carries several jobs.
_MOST_NODES = 2000
_MOST_JOBS_A_NODE = 64
_NODES_A_THREAD = 10  # or a large cluster would idle while the last nodes finish


class Task(SCons.Node.Python.Value):  # type: ignore[misc]
    """A node for work whose result is not a file."""

    def __init__(self, name: str, reasons: Callable[[], str] = str) -> None:
        super().__init__(name)
        self._reasons = reasons

    def explain(self) -> str:
        return self._reasons()


def file_node(env: Any, path: str) -> Any:
    try:
        return env.fs.File(path)
    except TypeError as error:  # how SCons says that a file stands where a folder must, or the reverse
        raise KbakeError(
            f"cannot write {path}: {str(error).rstrip('.')}; move it, or choose another folder (build_dir=, dist_dir=)"
        ) from None


class Builders:
    def __init__(self, env: Any, workspace: Workspace, *, dry_run: bool) -> None:
        self._env = env
        self._workspace = workspace
        self._dry_run = dry_run
        self._builder = Builder(action=Action(self._act, strfunction=self._announce))

    def compile(self, unit: Unit, jobs: Sequence[int]) -> list[Any]:
        """Nodes that run those stale jobs of a unit."""
        workspace = self._workspace
        if jobs:
            workspace.expect([unit.expand().plan.jobs[job] for job in jobs])
        nodes = max(_MOST_NODES, _NODES_A_THREAD * workspace.mode.jobs)
        size = min(1 + workspace.progress.total // nodes, _MOST_JOBS_A_NODE)
        return [self._compile(unit, jobs[start : start + size]) for start in range(0, len(jobs), size)]

    def file(self, path: str, write: Callable[[], None], after: Sequence[Any]) -> Any:
        """A node for a stale file, which stays as it is until `write` replaces it."""
        node = file_node(self._env, path)
        self._node(node, write, lambda: f"would write {self._workspace.shown(path)}", after)
        self._env.Precious(node)
        self._env.NoCache(node)
        return node

    def task(self, name: str, work: Callable[[], None], after: Sequence[Any] = ()) -> Any:
        return self._node(Task(name), work, lambda: f"would {name}", after)

    def _compile(self, unit: Unit, jobs: Sequence[int]) -> Any:
        expansion = unit.expand()

        def work() -> None:
            if failures := expansion.run(jobs):
                raise KbakeError("\n".join(failures))

        def lines(form: str, separator: str) -> str:
            return separator.join(form.format(**expansion.describe(job)) for job in jobs)

        task = Task(
            f"{unit.solver} for {unit.arch.target}",
            lambda: lines("rebuilding `{target}' ({source}) because {reason}\n", "scons: "),
        )
        return self._node(task, work, lambda: lines("would compile {target} ({source}): {reason}", "\n"), ())

    def _node(self, node: Any, work: Callable[[], None], preview: Callable[[], str], after: Sequence[Any]) -> Any:
        node.attributes.kbake = (work, preview)
        self._builder(self._env, target=[node], source=[])
        self._env.AlwaysBuild(node)
        if after:
            self._env.Requires(node, list(after))
        return node

    def _announce(self, target: Any, source: Any, env: Any) -> str | None:
        return target[0].attributes.kbake[1]() if self._dry_run else None

    def _act(self, target: Any, source: Any, env: Any) -> Any:
        workspace = self._workspace
        failed_before = len(workspace.report.failed)
        try:
            target[0].attributes.kbake[0]()
        except (KbakeError, OSError) as error:
            message = describe_os_error(error) if isinstance(error, OSError) else str(error)
            if len(workspace.report.failed) == failed_before:
                if message in workspace.report.errors or workspace.cancelled:
                    message = "stopped"
                else:
                    workspace.report.errors.append(message)
            return SCons.Errors.BuildError(target[0], message)
        return None
