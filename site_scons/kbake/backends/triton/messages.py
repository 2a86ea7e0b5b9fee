"""What the build and a Triton worker tell each other, as JSON. Paths in a reply are absolute."""

import json
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from kbake.model.record import as_plain, decode

T = TypeVar("T")

REPLY = "reply.json"
"""The file that a worker writes beside the object."""
ASK_PROCESSORS = "--processors"
"""The argument that asks which of the processors after it Triton compiles for."""


class Installation(NamedTuple):
    """The Triton that a Python has."""

    version: str
    folder: str
    python_version: str


class Kernel(NamedTuple):
    entry: str
    signature: Mapping[str, str]
    defines: Mapping[str, str]
    package_defines: Mapping[str, str]
    """These apply only where the function has a constexpr parameter of that name."""
    options: tuple[str, ...]


class Request(NamedTuple):
    prefix: str
    """Comes before the name of each file that the worker writes."""
    kernel: Kernel | None
    """None asks only what the source imports."""


class ReadFile(NamedTuple):
    """A module that the source imports, or a file that one of them reads."""

    path: str
    name: str
    """The module's name, or the bare name of any other file."""
    sha256: str = ""
    """Of the bytes that the worker saw. Empty for the files of installed packages."""
    syntax: str = ""
    """A hash of the module without its comments and layout. Empty where only the bytes can stand for the file."""


class LookUp(NamedTuple):
    """The file names under which an import looked for modules in some folders."""

    folders: tuple[str, ...]
    names: tuple[str, ...]


class Imports(NamedTuple):
    files: tuple[ReadFile, ...]
    look_ups: tuple[LookUp, ...]
    missing: tuple[str, ...]
    """Other files that were wanted, and are not there."""
    sees_positions: bool
    """Whether a module has code that could put a line number or a path into the object."""


class Launch(NamedTuple):
    """What Triton decided for an object."""

    threads: int
    shared_bytes: int
    parameters: tuple[str, ...]
    """The names of the signature, in the function's order."""
    files: tuple[ReadFile, ...]
    """The project's files that it was made of."""


def to_json(message: object) -> str:
    return json.dumps(as_plain(message))


def from_json(kind: type[T], text: str) -> T:
    return decode(kind, json.loads(text))
