"""The files that decide what a generator prints: its program, what runs that, and its inputs."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from kbake.backends.programs import shared_libraries
from kbake.execute.once import Once
from kbake.execute.result import JobInputs
from kbake.model.digest import digest
from kbake.model.errors import KbakeError, brief
from kbake.model.files import WHERE_IT_LEADS, HashedFiles, Search
from kbake.model.job import Generator
from kbake.store.hashes import InputChanged
from kbake.store.places import INSTALLED, Places
from kbake.store.snapshot import OF_FOLDERS, Inputs, RecordingFiles, Snapshot
from kbake.worker.observations import Observations
from kbake.worker.observer import NOT_FILES

MAX_PATHS = 100_000
_MOST_INTERPRETERS = 5  # Linux follows no more `#!` lines
_PYTHON = re.compile(r"(python|pypy)[0-9.]*t?")
_LIKE_A_FILE = re.compile(r"[^\s=]*\.[A-Za-z]\w*")


class Dependencies(NamedTuple):
    """The files behind a generator's output. Commands that differ only in values share one of these."""

    files: Inputs
    """Every file read or looked for, and every folder listed."""
    matched: tuple[str, ...]
    """What the `inputs` stood for."""
    listed: tuple[str, ...]
    """The folders whose entries decided that."""
    sources: tuple[tuple[str, str], ...]
    """The project's own files among them, each with its hash."""
    fingerprint: str
    is_python: bool
    """Whether the command's program is Python, with nothing but `#!` lines and `env` before it."""


class GeneratorFiles:
    def __init__(self, snapshot: Snapshot, places: Places, variables: Mapping[str, str]) -> None:
        """`variables` are the generators' environment."""
        self._snapshot = snapshot
        self._places = places
        self._variables = variables
        self._libraries = Once[list[str]]()
        self._dependencies = Once[Dependencies]()
        self._joined = Once[JobInputs]()

    def of(self, folder: str, generator: Generator) -> Dependencies:
        """An argument that names a file counts as an input, so a script need not be listed twice."""
        files = _FolderFiles(self._snapshot, folder)
        search_path = self._variables.get("PATH", os.defpath)
        absolute = os.path.join(self._snapshot.root, folder)
        try:
            programs = _program_files(files, absolute, generator.command, search_path)
        except OSError as error:
            raise KbakeError(f"cannot read {error.filename}: {error.strerror}; check its permissions") from None
        words = [each for word in generator.command[1:] for each in (word, word.partition("=")[2]) if each]
        named = [word for word in words if _may_name_input(word, absolute)]

        def gather() -> Dependencies:
            paths = [os.path.join(absolute, program) for program in programs]
            libraries = []  # most of an interpreter may lie in these, as in libpython
            for path in paths:
                libraries += self._libraries.get(path, partial(shared_libraries, path, self._variables))
            matched = matching(files.names, generator.inputs)
            read = {path: state for path in (*programs, *libraries, *named, *matched) if (state := files.state(path))}
            own = sorted({(os.path.normpath(path), state) for path, state in read.items() if path[0] != "/"})
            is_python = any(_PYTHON.fullmatch(os.path.basename(program)) for program in programs)
            # Python resolves the links in its working folder and in its script's path.
            started = [os.path.join(folder, path) for path in (".", *programs, *named) if path[0] != "/"]
            leads = {path + WHERE_IT_LEADS: self._snapshot.state(path + WHERE_IT_LEADS) for path in started}
            asked = self._snapshot.inputs([*files.asked, *leads])
            fixed = self._places.named_in_files(os.path.join(folder, path) for path in read if path[0] != "/")
            fingerprint = digest(self._places.digest(read, leads), sorted(map(self._places.folders.__getitem__, fixed)))
            listed = tuple(path for path in asked.states if path.endswith("/"))
            return Dependencies(asked, tuple(matched), listed, tuple(own), fingerprint, is_python)

        return self._dependencies.get((folder, tuple(files.asked), tuple(named), generator.inputs), gather)

    def observed(self, seen: Observations | None) -> Inputs:
        """The present state of what Python code was seen to depend on."""
        if not seen:
            return Inputs({})
        root = os.path.join(os.path.realpath(self._snapshot.root), "")

        def in_project(paths: Iterable[str]) -> tuple[str, ...]:
            return tuple(_relative(path, root) for path in paths)

        searches = [Search(in_project(each.folders), each.names) for each in seen.searches]
        return self._snapshot.inputs([*in_project(seen.read + seen.looked_at), *seen.watched], searches)

    def with_observed(self, folder: str, dependencies: Dependencies, observed: Inputs, *, volatile: bool) -> JobInputs:
        """Equal inputs are one object, which lasts as long as the build."""
        more = {path: state for path, state in observed.states.items() if path not in dependencies.files.states}

        def join() -> JobInputs:
            own = [
                (os.path.relpath(path, folder), state)
                for path, state in more.items()
                if state and not (path.startswith("/") or path.endswith(OF_FOLDERS) or INSTALLED.search(path))
            ]
            files = self._snapshot.inputs([*dependencies.files.states, *more], observed.searches)
            return JobInputs(files, tuple(sorted({*dependencies.sources, *own})), volatile)

        return self._joined.get((id(dependencies), tuple(more), observed.searches, volatile), join)

    def steady_since(self, folder: str, generator: Generator, dependencies: Dependencies, moment_ns: int) -> bool:
        """It works as `Snapshot.steady_since`. It also raises if a pattern now matches other paths."""
        root = self._snapshot.root
        if any(_names_now(root, path) != self._snapshot.names(path) for path in dependencies.listed):
            present = matching(partial(_names_now, os.path.join(root, folder)), generator.inputs)
            for path in sorted(set(present).symmetric_difference(dependencies.matched)):
                raise InputChanged(os.path.join(folder, path))
        return self._snapshot.steady_since(dependencies.files, moment_ns)


def _relative(path: str, root: str) -> str:
    return f"./{path.removeprefix(root)}" if path in (root, f"{root}.") else path.removeprefix(root)


def _may_name_input(word: str, folder: str) -> bool:
    """Whether it names a file, or is spelt like one that may yet appear. `/dev/stdout` and its like are no inputs."""
    if NOT_FILES.match(word):
        return False
    return bool(_LIKE_A_FILE.fullmatch(word)) or os.path.isfile(os.path.join(folder, word))


class _FolderFiles:
    """A snapshot as a generator sees it from its folder, which notes each path that it is asked about."""

    def __init__(self, snapshot: Snapshot, folder: str) -> None:
        self._watch = RecordingFiles(snapshot)
        self._folder = folder

    @property
    def asked(self) -> Mapping[str, None]:
        return self._watch.paths

    def state(self, path: str) -> str | None:
        return self._watch.state(os.path.join(self._folder, path)) if path and not path.endswith("/") else None

    def is_file(self, path: str) -> bool:
        return self.state(path) is not None

    def read(self, path: str, limit: int) -> bytes:
        return self._watch.read(os.path.join(self._folder, path), limit)

    def names(self, folder: str) -> list[str]:
        try:
            return [] if self.is_file(folder) else self._watch.names(os.path.join(self._folder, folder))
        except OSError as error:
            raise KbakeError(f"cannot list {error.filename}: {error.strerror}; narrow the `inputs`") from None


def _names_now(start: str, folder: str) -> list[str]:
    try:
        return sorted(set(os.listdir(os.path.join(start, folder))) - {"__pycache__"})
    except OSError:
        return []


def _program_files(files: HashedFiles, folder: str, command: Sequence[str], search_path: str) -> list[str]:
    """The command's program, then the interpreters that `#!` lines and `env` lead to.

    `folder` is absolute. Each place on the search path that is tried is asked of `files`, so that a program which
    appears earlier on it is noticed.
    """
    found: list[str] = []
    while command and len(found) <= 2 * _MOST_INTERPRETERS:
        name = command[0]
        places = [name] if "/" in name else [os.path.join(each, name) for each in search_path.split(os.pathsep)]
        usable = (each for each in places if files.is_file(each) and os.access(os.path.join(folder, each), os.X_OK))
        if not (path := next(usable, None)):
            if found:
                break  # running it will say what is missing
            raise KbakeError(f"cannot run the generator {brief(name)}; {_remedy(files, name)}")
        found.append(path)
        if os.path.basename(name) == "env":
            command = [word for word in command[1:] if not word.startswith("-") and "=" not in word]
        else:
            with open(os.path.join(folder, path), "rb") as file:
                line = file.readline(256)
            if line.startswith(b"#!") and line.endswith(b"\r\n"):
                raise KbakeError(f"cannot run {brief(path)}: its #! line ends in CRLF; save it with Unix line ends")
            command = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else ()
    return found


def matching(names: Callable[[str], list[str]], patterns: Iterable[str]) -> list[str]:
    """The paths that the patterns match, and all below them. They need not be files.

    `names` lists a folder, and gives nothing for any other path. As in a shell, a wildcard passes over hidden names.
    """
    found: dict[str, None] = {}
    for pattern in patterns:
        paths = ["/" if pattern.startswith("/") else ""]
        for part in [*filter(None, pattern.split("/")), "**"]:
            if part == "**":
                for path in paths:  # the list grows as it is walked
                    paths += _entries(names, path, "*")
                    if len(paths) > MAX_PATHS:
                        raise KbakeError(f"the input {brief(pattern)} covers over {MAX_PATHS:,} paths; name fewer")
                paths = list(dict.fromkeys(paths))
            elif re.search(r"[*?\[]", part):
                paths = [entry for path in paths for entry in _entries(names, path, part)]
            else:
                paths = [os.path.join(path, part) for path in paths]
        found |= dict.fromkeys(paths)
    return list(found)


def _entries(names: Callable[[str], list[str]], folder: str, pattern: str) -> list[str]:
    return [
        os.path.join(folder, name)
        for name in names(folder)
        if name == pattern or fnmatchcase(name, pattern)
        if name != "__pycache__" and (pattern.startswith(".") or not name.startswith("."))
    ]


def _remedy(files: HashedFiles, name: str) -> str:
    if files.is_file(name):
        return "make it executable, or put its interpreter first" if "/" in name else f"write ./{name}"
    if " " in name:
        return "give each argument as an item of its own"
    return "correct the path, which starts beside solver.yaml" if "/" in name else "install it, or add it to PATH"
