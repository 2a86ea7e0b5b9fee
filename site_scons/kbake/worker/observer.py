"""Notes what the Python code of this process reads, looks for, lists and imports.

It also runs in a generator's own Python, so it imports nothing of kbake's and keeps to the syntax of Python 3.8.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, NamedTuple

MODULE = "module"
READ = "read"
WRITTEN = "written"
LOOKED_FOR = "looked for"
LISTED = "listed"
SEARCHED = "searched"
"""A folder in which an import looked for a module."""
WATCHED = "watched"
"""A file, or a folder with a slash at its end, that decides where imports lead."""
STARTED = "started"
"""Another program, whose own reads nobody sees."""

LOG_VARIABLE = "KBAKE_OBSERVER_LOG"
NOT_FILES = re.compile(r"/(proc|sys|dev(?!/shm/))/")  # a project may well lie in /dev/shm
_STARTS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn")
_LOOKS = ("stat", "lstat", "access", "readlink")


class Event(NamedTuple):
    kind: str
    path: str
    """It is absolute, except for a program."""
    name: str = ""
    """A module's name, or the file whose code started the program."""


class Observer:
    """It is first among the import system's finders, has an audit hook, and wraps the calls that raise no event."""

    def __init__(self, note: Callable[[Event], None], ignored: Sequence[str] = ()) -> None:
        """The files below the `ignored` folders, like the standard library, belong to the toolchain."""
        self._note = note
        self._ignored = tuple(os.path.join(folder, "") for folder in ignored)
        self._installed = tuple(os.path.join(folder, "") for folder in site_folders())
        self._standard = tuple(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "platstdlib"))
        self._listening = False

    def install(self) -> None:
        for path in import_settings():
            self._note(Event(WATCHED, path))
        for module in list(sys.modules.values()):  # such as the finder of an editable install
            path = getattr(module, "__dict__", {}).get("__file__") or ""
            if path.startswith(self._installed) and self.is_tracked(path):
                self._note(Event(WATCHED, path))
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._hear)
        for name in _LOOKS:
            original = getattr(os, name)
            setattr(os, name, wrapper := _Look(original, self._look))
            for capable in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
                if original in capable:
                    capable.add(wrapper)

    @contextmanager
    def listening(self, wanted: bool = True) -> Iterator[None]:
        before, self._listening = self._listening, wanted
        try:
            yield
        finally:
            self._listening = before

    def is_tracked(self, path: str) -> bool:
        path += "/"
        if path.startswith((*self._ignored, os.environ.get("TMPDIR", "\0") + "/")) or NOT_FILES.match(path):
            return False
        return path.startswith(self._installed) or not path.startswith(self._standard)

    def is_project(self, path: str) -> bool:
        """Whether it is of the kind that people edit, as an installed package's files are not."""
        return self.is_tracked(path) and not f"{path}/".startswith(self._installed)

    def _caller(self) -> str:
        """The file of the innermost running code that is neither the standard library's nor this module's."""
        frame: FrameType | None = sys._getframe(1)
        while frame:
            file = frame.f_code.co_filename
            is_standard = file.startswith(("<frozen", *self._standard)) and not file.startswith(self._installed)
            if not is_standard and frame.f_globals is not globals():
                return file
            frame = frame.f_back
        return ""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = [finder for finder in later if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if not self._listening:
            return spec
        last = name.rpartition(".")[2]
        for folder in (os.path.join(os.getcwd(), each) for each in (sys.path if path is None else path)):
            # An installed package can take the place only of a module that is missing.
            if self.is_project(folder) or (not spec and self.is_tracked(folder)):
                self._note(Event(SEARCHED, folder, last))
            if self.is_project(folder) and not (spec and spec.origin):  # a bare folder is a namespace package
                self._note(Event(WATCHED, os.path.join(folder, last, ".")))
        if spec and spec.origin and spec.has_location:
            self._tell(MODULE, spec.origin, name)
        return spec

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._listening:
            return
        if event == "open":
            self._opened(arguments[0], arguments[2])
        elif event in ("os.listdir", "os.scandir") and self._is_asked_for():
            self._tell(LISTED, arguments[0] or ".")
        elif event == "sqlite3.connect":
            self._tell(READ, arguments[0])
        elif event in _STARTS:
            command = arguments[1] if event in ("subprocess.Popen", "os.spawn") else arguments[0]
            words = command if isinstance(command, (list, tuple)) else [command]
            self._note(Event(STARTED, " ".join(map(os.fsdecode, words)), self._caller()))

    def _opened(self, given: Any, flags: int) -> None:
        if isinstance(given, int):
            return
        path = os.path.join(os.getcwd(), os.fsdecode(given))
        if flags & os.O_ACCMODE != os.O_WRONLY and not flags & os.O_TRUNC:
            if not (path.endswith(".pyc") and "/__pycache__/" in path):
                self._tell(READ, path)
            elif self.is_project(path):  # Python trusts bytecode after an edit that keeps the size and the second
                raise FileNotFoundError(path)
            else:
                self._tell(READ, importlib.util.source_from_cache(path))
        if flags & os.O_ACCMODE != os.O_RDONLY:
            self._tell(WRITTEN, path)

    def _look(self, path: Any) -> None:
        if self._listening and self._is_asked_for():
            self._tell(LOOKED_FOR, path)

    def _is_asked_for(self) -> bool:
        """Whether the program itself asks.

        It is False for what the import system, `inspect` and the toolchain look at for themselves.
        """
        frame: FrameType | None = sys._getframe(1)
        while frame and (
            frame.f_globals is globals() or frame.f_globals.get("__name__") in ("genericpath", "posixpath")
        ):
            frame = frame.f_back
        module = frame.f_globals.get("__name__", "") if frame else ""
        is_inner = module.startswith(("importlib", "_frozen_importlib", "zipimport")) and "resources" not in module
        return not (is_inner or module in ("inspect", "linecache") or self._caller().startswith(self._ignored))

    def _tell(self, kind: str, given: Any, name: str = "") -> None:
        if isinstance(given, (str, bytes, os.PathLike)):
            path = os.path.join(os.getcwd(), os.fsdecode(given))
            if "\0" not in path and self.is_tracked(path):
                self._note(Event(kind, path.rstrip("/") or "/", name))


class _Look:
    """Wraps a function such as `os.stat`. Like that one, and unlike a plain function, it never becomes a method."""

    def __init__(self, function: Callable[..., Any], look: Callable[[Any], None]) -> None:
        self.__wrapped__ = function
        self.__name__ = function.__name__
        self._look = look

    def __call__(self, path: Any, *arguments: Any, **options: Any) -> Any:
        self._look(path)
        return self.__wrapped__(path, *arguments, **options)


def site_folders() -> list[str]:
    return [*site.getsitepackages(), site.getusersitepackages()]


def import_settings() -> list[str]:
    """The folders of the installed packages, each with a slash at its end, and the files that add to the path."""
    paths = [os.path.join(sys.prefix, "pyvenv.cfg")]
    for folder in site_folders():
        names = os.listdir(folder) if os.access(folder, os.R_OK) else []
        paths += [f"{folder}/", *(f"{folder}/{name}" for name in sorted(names) if name.endswith(".pth"))]
    return paths


def log_events() -> None:
    """Appends each new event to the log at once, so that forks and child processes can add theirs."""
    log = os.open(os.environ[LOG_VARIABLE], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    seen = set()

    def note(event: Event) -> None:
        if event not in seen:
            seen.add(event)
            os.write(log, json.dumps(event).encode() + b"\n")

    observer = Observer(note, [os.path.dirname(os.path.dirname(__file__))])
    observer.install()
    observer._listening = True


if __name__ == "__main__":
    log_events()
