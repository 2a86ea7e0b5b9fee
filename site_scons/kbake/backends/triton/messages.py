"""What the build and a Triton worker tell each other, as JSON. Paths in a reply are absolute."""

from collections.abc import Mapping
from typing import NamedTuple

from kbake.model.files import Search

REPLY = "reply.json"
"""The file that a worker writes beside the object."""
COMPILE_IR = "--ir"
"""The argument that makes a worker compile the front end's output, for the processor after it."""
DESCRIBE = "--describe"
"""The argument that asks for the outlines of a source's kernels."""
ASK_PROCESSORS = "--processors"
"""The argument that asks which of the processors after it Triton compiles for."""


class Installation(NamedTuple):
    """The Triton that a Python has."""

    version: str
    folder: str
    python_version: str
    import_settings: tuple[str, ...]
    """The files and folders that decide which Triton it has."""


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
    """The kernel to compile. None asks only what the source imports."""


class ReadFile(NamedTuple):
    """A module that the source imports, or a file that one of them reads or looks for."""

    path: str
    name: str
    """What stands for the path wherever it lies: a module's name, or the path below a folder of `sys.path`."""
    sha256: str = ""
    """A hash of the bytes that the worker saw. Empty unless it is a file of the project's that was read."""
    syntax: str = ""
    """A hash of the module without its comments and layout. Empty where only the bytes can stand for the file."""
    is_installed: bool = False


class Imports(NamedTuple):
    source: str
    """The name of the source's own module."""
    files: tuple[ReadFile, ...]
    """All that the code learnt something from, even if only that it is missing."""
    watched: tuple[str, ...]
    searches: tuple[Search, ...]
    """These two decide where the imports lead."""
    answers: Mapping[str, int | str]
    """What the code was told about the GPU, where the models of an arch differ."""
    sees_positions: bool
    """Whether a module has code that could put a line number or a path into the object."""
    starts_programs: bool


class Launch(NamedTuple):
    """What Triton decided for an object."""

    threads: int
    shared_bytes: int
    tensor_memory: int
    global_scratch: int
    blocks_per_program: int
    cooperative: int
    signature: Mapping[str, str]
    """The types of what is passed at launch, in the function's order."""
    files: tuple[ReadFile, ...]
    """The project's files that it was made of."""
