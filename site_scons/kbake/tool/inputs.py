"""The nodes that have to be built before a package is planned."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

import SCons.Node
import SCons.Node.FS

from kbake.backends.registry import LANGUAGES
from kbake.model.lazy import locked_property
from kbake.store.snapshot import Snapshot
from kbake.tool.nodes import Environment, Node, Task

# A folder of headers may also hold the host's objects and programs, which the kernels must not wait for.
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tcc", ".def", ".bin", ".bc")


class PackageInputs:
    """They are gathered when the build starts, because an SConstruct may name them after the package."""

    def __init__(self, env: Environment, declared: Sequence[Node], own: Sequence[str], searched: Sequence[str]) -> None:
        """`own` are the package's folders, and `searched` those in which it looks for sources and headers."""
        self.products: list[Node] = []
        """The package's files and aliases. What the user makes them depend on is an input too."""
        self._env = env
        self._declared = declared
        self._own = own
        self._searched = searched
        self._nodes: list[Node] | None = None
        self._makers = WeakKeyDictionary[Snapshot, dict[str, Node | None]]()
        """The node that each path leads to, if any. Every arch of a build asks about nearly the same paths."""

    def nodes(self) -> list[Node]:
        if self._nodes is None:
            self._nodes = []  # for a walk that comes back here
            named = [node for each in self.products for node in (*each.depends, *(each.prerequisites or ()))]
            found = dict.fromkeys([*self._declared, *named, *self._generated_sources()])
            known: dict[Node, bool] = dict.fromkeys(self.products, True)
            self._nodes = [node for node in found if not isinstance(node, Task) and not _leads_to(node, known)]
        return self._nodes

    def were_out_of_date(self) -> bool:
        return any(node.get_state() == SCons.Node.executed and not isinstance(node, Task) for node in self.nodes())

    def undeclared_among(self, snapshot: Snapshot) -> dict[str, Node]:
        """The files read so far that another builder makes, and that are not among the inputs."""
        if not (made := self._undeclared):
            return {}
        makers = self._makers.setdefault(snapshot, {})
        for path in snapshot.known_files():
            if path not in makers:
                real = Path(os.path.realpath(os.path.join(snapshot.root, path)))
                makers[path] = next(filter(None, map(made.get, (real, *real.parents))), None)
        known: dict[Node, bool] = dict.fromkeys(self.products, True)
        return {path: node for path, node in makers.items() if node and not _leads_to(node, known)}

    def undeclared_named_in(self, message: str) -> Node | None:
        """A file that a compiler's message quotes, that another builder has yet to make, and that is not an input."""
        quoted = {os.path.basename(name) for name in re.findall(r"""['"]([^'"\s]+)['"]""", message)}
        return next(
            (node for path, node in self._undeclared.items() if path.name in quoted and not path.exists()), None
        )

    @locked_property
    def _undeclared(self) -> dict[Path, Node]:
        ours = {*self.nodes(), *self.products}
        made = (node for node in _made_below(self._env.Dir("/")) if node not in ours)
        return {Path(os.path.realpath(node.abspath)): node for node in made}

    def _generated_sources(self) -> Iterator[Node]:
        """What other builders make in the package's folders."""
        root = self._env.Dir("#").abspath
        suffixes = (*_HEADER_SUFFIXES, *LANGUAGES.by_extension)
        for folder in (*self._own, *self._searched):
            for node in _made_below(self._env.fs.Entry(os.path.join(root, folder))):
                if folder in self._own or isinstance(node, SCons.Node.FS.Dir) or node.name.lower().endswith(suffixes):
                    yield node


def _made_below(top: Node) -> Iterator[Node]:
    """The files and folders that the SConstruct has given a builder. The disk is not read."""
    nodes = [top]
    for node in nodes:
        if node.has_explicit_builder():
            yield node
        if isinstance(node, SCons.Node.FS.Dir):
            nodes += [each for pattern in ("*", ".*") for each in node.glob(pattern, ondisk=False)]


def _leads_to(start: Node, known: dict[Node, bool]) -> bool:
    """Whether a node depends on one that `known` marks as true. Such a node cannot be an input as well."""
    seen, pending = {start}, [start]
    for node in pending:
        if known.get(node):
            return True
        if node not in known and not isinstance(node, Task):
            new = [child for child in node.children(scan=False) if child not in seen]
            seen.update(new)
            pending += new
    known.update(dict.fromkeys(seen, False))
    return False
