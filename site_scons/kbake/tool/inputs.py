"""The nodes that have to be built before a package is planned."""

import os
from collections.abc import Iterable, Iterator, Sequence

import SCons.Node
import SCons.Node.FS

from kbake.backends.registry import LANGUAGES
from kbake.tool.nodes import Environment, Node, Task

_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".def", ".yaml", ".csv", ".tsv", ".jsonl")


class PackageInputs:
    """They are gathered when the build starts, because an SConstruct may name them after the package."""

    def __init__(self, env: Environment, declared: Sequence[Node], folders: Sequence[str]) -> None:
        self.products: list[Node] = []
        """The package's files and aliases. What the user makes them depend on is an input too."""
        self._env = env
        self._declared = declared
        self._folders = folders
        self._nodes: list[Node] | None = None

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

    def _generated_sources(self) -> Iterator[Node]:
        """The sources, headers and declarations that other builders make in the package's own folders."""
        folders = [self._env.fs.Entry(os.path.join(self._env.Dir("#").abspath, each)) for each in self._folders]
        for folder in folders:
            for node in _known_entries(folder):
                if isinstance(node, SCons.Node.FS.Dir):
                    folders.append(node)
                elif node.has_builder() and node.name.lower().endswith((*_SUFFIXES, *LANGUAGES.by_extension)):
                    yield node


def _known_entries(folder: Node) -> Iterable[Node]:
    """Those that the SConstruct has mentioned. The disk is not read."""
    nodes: Iterable[Node] = folder.glob("*", ondisk=False) if isinstance(folder, SCons.Node.FS.Dir) else ()
    return nodes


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
