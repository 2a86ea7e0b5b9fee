"""Imports a kernel's source as Python would, and notes every file that this reads or looks for."""

import ast
import importlib
import importlib.util
import io
import linecache
import os
import re
import site
import stat
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader, all_suffixes
from pathlib import Path
from types import CodeType, ModuleType

from kbake.backends.triton.messages import Imports, LookUp, ReadFile
from kbake.model.digest import sha256
from kbake.model.errors import KbakeError

# Code that imports one of these names, or uses it as an attribute, may read its own text or position.
_POSITIONAL = {
    *("getsource", "getsourcelines", "findsource", "getcomments", "getlineno", "getframeinfo", "linecache"),
    *("lineno", "f_lineno", "tb_lineno", "co_firstlineno", "co_lines", "co_positions", "__firstlineno__"),
    *("extract_stack", "format_stack", "src", "raw_src", "cache_key", "starting_line_number", "def_file_line_number"),
}
_NOT_FILES = re.compile(r"/(proc|sys|dev(?!/shm/))/")  # a project may well lie in /dev/shm


class Importer:
    """It is first among the import system's finders, and hears of every `open` through an audit hook."""

    def __init__(self, triton_folder: str) -> None:
        self._installed = tuple(f"{each}/" for each in (*site.getsitepackages(), site.getusersitepackages()))
        self._standard = tuple(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "platstdlib"))
        self._triton = f"{triton_folder}/"
        self._files: dict[str, ReadFile] = {}
        self._look_ups: dict[tuple[str, ...], dict[str, None]] = {}
        self._missing: dict[str, None] = {}
        self._sees_positions = False
        self._listening = False
        self.file_names: set[str] = set()
        """What tracebacks call the project's modules."""

    def load(self, source: str, folders: Sequence[str]) -> ModuleType:
        """A source in a package is imported as a part of it, so that its relative imports work."""
        path = os.path.join(os.getcwd(), source)
        root, parts = os.path.dirname(path), [os.path.splitext(os.path.basename(path))[0]]
        while os.path.isfile(f"{root}/__init__.py"):
            root, name = _parent(root)
            parts.insert(0, name)
        self._missing[f"{root}/__init__.py"] = None
        sys.path[:0] = [root, *(os.path.join(os.getcwd(), folder) for folder in folders)]
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._hear)
        with self._listen():
            return self._import(path, parts)

    def imports(self) -> Imports:
        look_ups = tuple(LookUp(folders, tuple(names)) for folders, names in self._look_ups.items())
        return Imports(tuple(self._files.values()), look_ups, tuple(self._missing), self._sees_positions)

    @contextmanager
    def no_further_reads(self) -> Iterator[None]:
        """A job's key is made before it compiles, so what a constexpr function reads only then is not in it."""
        known = set(self._files)
        with self._listen():
            yield
        for path, file in self._files.items():
            if path not in known and file.sha256:
                raise KbakeError(
                    f"{os.path.relpath(path)} is first read while the kernel compiles, too late for kbake to track it; "
                    "import or read it at the top of the module"
                )

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        folders = [os.path.join(os.getcwd(), folder) for folder in (sys.path if path is None else path)]
        # An installed package can take the place only of a module that is missing.
        if watched := tuple(
            each for each in folders if self._is_project(each) or (not spec and self._is_tracked(each))
        ):
            last = name.rpartition(".")[2]
            names = [f"{last}/__init__.py", *(last + suffix for suffix in all_suffixes())]
            self._look_ups.setdefault(watched, {}).update(dict.fromkeys(names))
        if spec and spec.origin and spec.has_location and self._listening:
            if isinstance(spec.loader, SourceFileLoader) and self._is_project(spec.origin):
                spec.loader = _ProjectLoader(name, spec.origin, self)
            else:
                self._note(spec.origin, name)
        return spec

    def compile_module(self, name: str, path: str, is_package: bool) -> CodeType:
        """The code gets a file name that is the same in every checkout, under which Triton finds the very same text."""
        self._files[path] = ReadFile(path, name)  # so that the hook passes over it
        data = Path(path).read_bytes()
        file_name = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        self.file_names.add(file_name)
        tree = ast.parse(data, file_name)
        lines = io.StringIO(importlib.util.decode_source(data) + "\n").readlines()
        linecache.cache[file_name] = (len(data), None, lines, file_name)
        self._files[path] = ReadFile(path, name, sha256(data), sha256(ascii(ast.dump(tree)).encode()))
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

    @contextmanager
    def _listen(self) -> Iterator[None]:
        before, self._listening = self._listening, True
        try:
            yield
        finally:
            self._listening = before

    def _hear(self, event: str, arguments: tuple[object, ...]) -> None:
        if event != "open" or not self._listening:
            return
        given, _, flags = arguments
        is_read = isinstance(flags, int) and flags & os.O_ACCMODE == os.O_RDONLY
        if is_read and isinstance(given, str | bytes | os.PathLike):
            path = os.path.join(os.getcwd(), os.fsdecode(given))
            if not path.endswith(".pyc"):
                self._note(path, os.path.basename(path))
            elif "/__pycache__/" in path and self._is_project(path):
                # Code that loads a module by its path passes by `find_spec`. Without bytecode it reads the source.
                raise FileNotFoundError(path)

    def _note(self, path: str, name: str) -> None:
        if known := self._files.get(path):
            # A module that is read as data too may be searched for its comments.
            self._files[path] = known._replace(syntax="")
        elif self._is_tracked(path):
            try:
                if stat.S_ISREG(os.stat(path).st_mode):
                    self._files[path] = ReadFile(path, name)
                    if self._is_project(path):
                        self._files[path] = ReadFile(path, name, sha256(Path(path).read_bytes()))
            except OSError:
                self._files.pop(path, None)
                self._missing[path] = None

    def _is_tracked(self, path: str) -> bool:
        """Triton and the standard library belong to the toolchain."""
        if f"{path}/".startswith((self._triton, f"{tempfile.gettempdir()}/")) or _NOT_FILES.match(f"{path}/"):
            return False
        return f"{path}/".startswith(self._installed) or not f"{path}/".startswith(self._standard)

    def _is_project(self, path: str) -> bool:
        """Whether it is of the kind that people edit, as an installed package's files are not."""
        return self._is_tracked(path) and not f"{path}/".startswith(self._installed)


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
