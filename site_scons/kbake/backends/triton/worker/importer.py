"""Imports a kernel's source as Python would, and notes every file that this reads or looks for."""

import ast
import importlib
import importlib.util
import io
import linecache
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import kbake
from kbake.backends.triton.messages import Imports, ReadFile
from kbake.model.digest import sha256
from kbake.model.errors import KbakeError
from kbake.worker.importing import after_import
from kbake.worker.observations import summarise
from kbake.worker.observer import LISTED, LOOKED_FOR, MODULE, READ, STARTED, WATCHED, Event, Observer
from kbake.worker.stand_in import StandIn

# Code that imports one of these names, or uses it as an attribute, may read its own text or position.
_POSITIONAL = {
    *("getsource", "getsourcelines", "findsource", "getcomments", "getlineno", "getframeinfo", "linecache"),
    *("lineno", "f_lineno", "tb_lineno", "co_firstlineno", "co_lines", "co_positions", "__firstlineno__"),
    *("extract_stack", "format_stack", "src", "raw_src", "cache_key", "starting_line_number", "def_file_line_number"),
}


class Importer(Observer):
    def __init__(self, triton_folder: str, stand_in: StandIn) -> None:
        super().__init__(self._keep, [triton_folder, *kbake.__path__])
        self._stand_in = stand_in
        self._events: dict[Event, None] = {}
        self._files: dict[str, ReadFile] = {}
        """The project's files, as they were when they were read."""
        self._source = ""
        self._sees_positions = False
        self.file_names: set[str] = set()
        """What tracebacks call the project's modules."""

    def load(self, source: str, folders: Sequence[str]) -> ModuleType:
        """A source in a package is imported as a part of it, so that its relative imports work."""
        path = os.path.join(os.getcwd(), source)
        root, parts = os.path.dirname(path), [os.path.splitext(os.path.basename(path))[0]]
        while os.path.isfile(f"{root}/__init__.py"):
            root, name = _parent(root)
            parts.insert(0, name)
        self._keep(Event(WATCHED, f"{root}/__init__.py"))
        self._source = ".".join(parts)
        sys.path[:0] = [root, *(os.path.join(os.getcwd(), folder) for folder in folders)]
        self.install()
        after_import("torch", self._stand_in.answer_for)
        with self.listening():
            return self._import(path, parts)

    def imports(self) -> Imports:
        seen = summarise(self._events)
        modules = {path: name for kind, path, name in self._events if kind == MODULE}
        roots = sorted((os.path.join(os.getcwd(), each, "") for each in sys.path), key=len, reverse=True)
        files = []
        for path in dict.fromkeys(seen.read + seen.looked_at):
            name = modules.get(path) or next((path.removeprefix(root) for root in roots if path.startswith(root)), path)
            file = self._files.get(path, ReadFile(path, name, is_installed=not self.is_project(path)))
            files.append(file._replace(name=name))
        answers, positions = self._stand_in.answered, self._sees_positions
        return Imports(
            self._source, tuple(files), seen.watched, seen.searches, answers, positions, not seen.is_complete
        )

    def read_files(self) -> tuple[ReadFile, ...]:
        return tuple(self._files.values())

    @contextmanager
    def no_further_questions(self) -> Iterator[None]:
        """A job's key is made before it compiles, so what a constexpr function learns only then is not in it."""
        count, answered = len(self._events), set(self._stand_in.answered)
        known = {event.path for event in self._events if event.kind in (READ, MODULE)}
        with self.listening():
            yield
        for kind, path, _ in list(self._events)[count:]:
            if kind == STARTED or (
                kind in (READ, MODULE, LOOKED_FOR, LISTED) and self.is_project(path) and path not in known
            ):
                raise KbakeError(
                    f"{path if kind == STARTED else os.path.relpath(path)} is first {READ if kind == MODULE else kind} "
                    "while the kernel compiles, too late for kbake to track it; do that at the top of the module"
                )
        for name in self._stand_in.answered.keys() - answered:
            raise KbakeError(
                f"the GPU's {name} is first asked for while the kernel compiles, too late for kbake to track it; "
                "ask at the top of the module"
            )

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = super().find_spec(name, path, target)
        if (
            spec
            and spec.origin
            and isinstance(spec.loader, SourceFileLoader)
            and self._listening
            and self.is_project(spec.origin)
        ):
            spec.loader = _ProjectLoader(name, spec.origin, self)
        return spec

    def compile_module(self, name: str, path: str, is_package: bool) -> CodeType:
        """The code gets a file name that is the same in every checkout, under which Triton finds the very same text."""
        with self.listening(False):
            data = Path(path).read_bytes()
        self._events[Event(MODULE, path, name)] = None
        file_name = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        self.file_names.add(file_name)
        tree = ast.parse(data, file_name)
        lines = io.StringIO(importlib.util.decode_source(data) + "\n").readlines()
        linecache.cache[file_name] = (len(data), None, lines, file_name)
        syntax = "" if Event(READ, path) in self._events else sha256(ascii(ast.dump(tree)).encode())
        self._files[path] = ReadFile(path, name, sha256(data), syntax)
        self._sees_positions |= not _POSITIONAL.isdisjoint(_outside_names(tree))
        return compile(tree, file_name, "exec", dont_inherit=True)

    def _import(self, path: str, parts: Sequence[str]) -> ModuleType:
        name = ".".join(parts)
        if parts[1:]:
            package = importlib.import_module(".".join(parts[:-1]))
            if not any(os.path.samefile(each, os.path.dirname(path)) for each in getattr(package, "__path__", ())):
                raise KbakeError(f"the source's package has the name of another module, {parts[0]}; rename its folder")
            if path.endswith(".py") and parts[-1].isidentifier():
                return package if parts[-1] == "__init__" else importlib.import_module(name)
        elif name in sys.modules or name in sys.stdlib_module_names:
            name += "_kernel"
        spec = importlib.util.spec_from_file_location(name, path, loader=_ProjectLoader(name, path, self))
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def _keep(self, event: Event) -> None:
        kind, path, name = event
        if kind == STARTED:
            self._stand_in.check_program(path)
            if name not in self.file_names:  # Triton starts its assembler, and PyTorch asks about the host
                return
        elif kind == READ and path in self._files:  # a module that is read as data may be searched for its comments
            self._files[path] = self._files[path]._replace(syntax="")
        elif kind == READ and self.is_project(path):
            with self.listening(False), suppress(OSError):
                if os.path.isfile(path):
                    self._files[path] = ReadFile(path, "", sha256(Path(path).read_bytes()))
        self._events[event] = None


class _ProjectLoader(SourceFileLoader):
    """Reads no cached bytecode, which Python trusts after an edit that keeps the file's size and second."""

    def __init__(self, name: str, path: str, importer: Importer) -> None:
        super().__init__(name, path)
        self._importer = importer

    def get_code(self, fullname: str) -> CodeType:
        return self._importer.compile_module(self.name, self.path, self.is_package(fullname))


def _parent(folder: str) -> tuple[str, str]:
    """The folder above, and this one's name in it."""
    above, name = os.path.split(folder)
    return os.path.split(os.path.realpath(folder)) if name in ("", ".", "..") else (above, name)


def _outside_names(tree: ast.AST) -> Iterator[str]:
    """The names of the imports and the attributes in some code."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                yield from name.split(".")
