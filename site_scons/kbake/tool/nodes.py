"""The SCons nodes that stand for kbake's stages.

What a stage has to do is known only once the nodes before it are built, so these nodes gain children as they go. A
`Stage` has one `Marker` for each piece of `Work`. That marker waits for a `_Slot` for each job slot that the work can
use. A `_Slot` is a series of `_TimeSlice`s, each of which occupies a job slot for a moment. Finished nodes are dropped.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import SCons.Errors
import SCons.Node.Python

from kbake.model.errors import KbakeError
from kbake.pipeline.work import Steps, Work

Node = Any
Environment = Any

_SLICE_SECONDS = 0.25


class Context(Protocol):
    """What the nodes need to know of the build that is going on."""

    @property
    def is_dry(self) -> bool: ...

    @property
    def is_question(self) -> bool: ...

    def message_for(self, error: KbakeError | OSError) -> str:
        """Notes an error, and gives the words for SCons to print."""


class Nodes:
    """Gives nodes their builder."""

    def __init__(self, env: Environment, context: Context) -> None:
        self.env = env.Clone()
        # Without settings of its own, it would set up SCons's default environment and all of its tools to ask them.
        self.env.CacheDir(None)
        self.env.Decider("content")
        self.context = context
        self._builder = env.Builder(action=env.Action(_act, strfunction=_announce))

    def attach(self, node: Node, act: Callable[[], None], preview: Callable[[], str | None] = lambda: None) -> None:
        """`preview` gives the line to print before the action, and under -n in its place."""

        def act_or_fail() -> object:
            try:
                act()
            except (KbakeError, OSError) as error:
                return SCons.Errors.BuildError(node, self.context.message_for(error))
            return None

        node.attributes.kbake = (act_or_fail, preview)
        self._builder(self.env, target=[node], source=[])

    def file(self, path: str) -> Node:
        try:
            return self.env.fs.File(path)
        except TypeError as error:  # how SCons says that a file stands where a folder must, or the reverse
            raise KbakeError(
                f"cannot write {path}: {str(error).rstrip('.')}; "
                "move it, or choose another folder (build_dir=, dist_dir=)"
            ) from None


def _act(target: Sequence[Node], source: Sequence[Node], env: Environment) -> object:
    act, _ = target[0].attributes.kbake
    return act()


def _announce(target: Sequence[Node], source: Sequence[Node], env: Environment) -> object:
    _, preview = target[0].attributes.kbake
    return preview()


class Task(SCons.Node.Python.Value):  # type: ignore[misc]
    """A node whose result is not a file. SCons reaches it once in each build, after its children."""

    def __init__(self, nodes: Nodes, name: str, after: Callable[[], Sequence[Node]] = tuple) -> None:
        super().__init__(name)
        self._after = after
        nodes.attach(self, self.act)

    def children(self, scan: bool = True) -> list[Node]:
        return [*self._after(), *super().children(scan)]

    def is_up_to_date(self) -> bool:
        return True

    def act(self) -> None:
        """Called if the node is not up to date, and the build is not a dry run."""

    def get_text_contents(self) -> str:
        """The node's signature never changes, so it makes no other node out of date."""
        return str(self)

    def explain(self) -> str:
        return ""


class Marker(Task):
    """Calls a function when SCons reaches it."""

    def __init__(
        self, nodes: Nodes, name: str, reached: Callable[[], None], after: Callable[[], Sequence[Node]] = tuple
    ) -> None:
        super().__init__(nodes, name, after)
        self._reached = reached

    def is_up_to_date(self) -> bool:
        self._reached()
        return True


class Stage(Task):
    """Runs a generator of work. It counts as up to date if the generator returns that there was nothing to do."""

    def __init__(
        self, nodes: Nodes, name: str, steps: Callable[[], Steps[bool]], after: Callable[[], Sequence[Node]]
    ) -> None:
        super().__init__(nodes, name, lambda: [self._first, *self._current])
        self._nodes = nodes
        self._make_steps = steps
        self._first = Marker(nodes, name, self._start, after)
        self._current: list[Marker] = []
        self._was_busy = False
        self._error: KbakeError | OSError | None = None

    def is_up_to_date(self) -> bool:
        if self._error and self._nodes.context.is_dry:  # no action will run, so the error is raised here
            message = self._nodes.context.message_for(self._error)
            if self._nodes.context.is_question:  # SCons would not print it
                sys.stderr.write(f"scons: *** {message}\n")
            raise SCons.Errors.UserError(message)
        return not (self._was_busy or self._error)

    def act(self) -> None:
        if self._error:
            raise self._error

    def _start(self) -> None:
        self._was_busy, self._error = False, None
        self._advance(self._make_steps())

    def _advance(self, steps: Steps[bool]) -> None:
        self._current = []
        try:
            work = next(steps)
        except StopIteration as end:
            self._was_busy = end.value
        except (KbakeError, OSError) as error:
            self._error = error
        else:
            slots = [_Slot(self._nodes, str(self), work, number) for number in range(work.slots)]
            self._current = [Marker(self._nodes, str(self), lambda: self._advance(steps), lambda: slots)]


class _Slot(Task):
    def __init__(self, nodes: Nodes, name: str, work: Work, number: int) -> None:
        super().__init__(nodes, name, lambda: self._slices)

        def run_slice() -> None:
            finished = work.run_slot(number, _SLICE_SECONDS)
            self._slices = [] if finished else [_TimeSlice(nodes, name, run_slice)]

        self._slices = [_TimeSlice(nodes, name, run_slice)]


class _TimeSlice(Task):
    def __init__(self, nodes: Nodes, name: str, run: Callable[[], None]) -> None:
        super().__init__(nodes, name)
        self._run = run
        self._is_dry = nodes.context.is_dry

    def is_up_to_date(self) -> bool:
        if self._is_dry:  # no action will run
            self._run()
        return self._is_dry

    def act(self) -> None:
        self._run()
