"""What a build asks of the compiler of one language for one arch."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from kbake.backends.host import Identity
from kbake.model.errors import KbakeError
from kbake.model.files import HashedFiles, Search
from kbake.model.job import Job
from kbake.model.object_info import ObjectInfo
from kbake.model.target import TargetId

OBJECT = "kernel.co"
MAX_INPUT_BYTES = 1 << 30
MAX_OBJECT_BYTES = 256 << 20


class Step(NamedTuple):
    """One program to run in the job's folder."""

    argv: Sequence[str]
    stdin: str | None = None


class Printed(NamedTuple):
    """What a program wrote to its two streams."""

    stdout: bytes
    stderr: str


class Ending(Enum):
    """How a program came to fail. Only an exit says something of its input, and would happen again."""

    EXITED = auto()
    KILLED = auto()
    TIMED_OUT = auto()
    NOT_STARTED = auto()


class StepFailed(KbakeError):
    """A program failed. The message ends with what it printed."""

    def __init__(
        self,
        message: str,
        ending: Ending = Ending.EXITED,
        printed: Printed | None = None,
        status: int = 0,
        how: str = "",
    ) -> None:
        super().__init__(message)
        self.ending = ending
        self.printed = printed or Printed(b"", "")
        self.status = status
        self.how = how
        """The ending in words, such as "exited with status 1"."""


class JobFiles(HashedFiles, Protocol):
    """The files as a job's compiler sees them: a relative path starts in the job's folder."""

    def find(self, search: Search) -> list[str]:
        """The files among the paths that the search stands for."""

    def identity(self, path: str) -> object:
        """Equal for two paths to one file."""


class JobContext(NamedTuple):
    """The files and folders with which one job is scanned and compiled, and the means to run its programs."""

    files: JobFiles
    folder: str
    """The job's folder, as an absolute path."""
    scratch: str
    """A folder of the job's own."""
    prefix: str
    """What a command puts before the name of a file that it writes."""
    output_folder: str
    """Where such a file then lies."""
    run: Callable[[Step], Printed]
    ask: Callable[[Step], Printed]
    """It works like `run`, for a program that can stay running and take later steps' input too; see
    `execute/resident.py`.
    """

    @property
    def shared(self) -> str:
        """A folder that all the jobs of the build share on this machine. It is removed when the build ends."""
        return os.path.dirname(self.scratch)


class Scan(NamedTuple):
    """What a job depends on. Paths are as the compiler sees them."""

    read: tuple[str, ...]
    probed: tuple[str, ...] = ()
    """Other paths at which a file, if there were one, could change the result."""
    searches: tuple[Search, ...] = ()
    """More such paths, where there are too many to list."""
    text: str = ""
    """A hash of what else decides the object, such as the preprocessed source."""
    text_suffices: bool = False
    """Whether `text` is known to stand for the defines, the include folders and all the files."""
    volatile: bool = False
    """`probed` and `searches` may be incomplete, so the job is scanned in every build."""
    cacheable: bool = True
    """If false, `read` may be incomplete, so the job is compiled in every build."""
    observes_positions: bool = True
    """Whether the code may ask for a line number or a file's name."""
    of_this_machine: tuple[str, ...] = ()
    """The paths among `probed` that decide only where files are found, and may differ on another machine."""
    holds_paths: bool = False
    """Whether `text` has a path of this machine in it, because the object may."""
    shortcut: object = None
    """What the compiler has found that lets it make the same object sooner. Only that compiler can read it."""

    def joined(self, other: "Scan") -> "Scan":
        """This scan with more files, for which its text does not stand."""
        return self._replace(
            read=tuple(dict.fromkeys(self.read + other.read)),
            probed=self.probed + other.probed,
            searches=self.searches + other.searches,
            text_suffices=self.text_suffices and not other.read,
            volatile=self.volatile or other.volatile,
            cacheable=self.cacheable and other.cacheable,
            holds_paths=self.holds_paths or other.holds_paths,
        )


class Product(NamedTuple):
    """What a compile makes. The store, the shared cache and the cluster all hold or send this."""

    code: bytes
    side_files: Mapping[str, bytes]
    """What the job's options asked for besides the object, by relative path."""
    facts: Mapping[str, int | str] = {}
    """What the compiler reported beside the code, which `Compiler.inspect` cannot read from it."""


class Compiled(NamedTuple):
    product: Product
    diagnostics: str


class Compiler(ABC):
    """Its methods are called from several threads."""

    identity: Identity
    programs: Sequence[str]
    """The files that the identity's fingerprints were taken of."""
    is_worth_a_worker = True
    """It is False where sending a job to a cluster would take longer than doing it."""
    scan_is_costly = False
    """Whether a scan starts a program, so that asking the shared cache for its result saves time."""
    compiles_sooner_after_scan = False
    """Whether a scan is worth its cost to a worker, which has no other use for one."""

    def expect(self, job: Job) -> None:  # noqa: B027
        """Is told, before any of them runs, of each job that will very likely be compiled here."""

    @abstractmethod
    def scan(self, job: Job, context: JobContext) -> Scan: ...

    def scan_together(self, jobs: Sequence[Job], context: JobContext) -> list[Scan | None]:
        """What `scan` would give for jobs that differ only in their defines, but sooner; None where it cannot."""
        return [None] * len(jobs)

    def own_search_path(self, job: Job, context: JobContext) -> Sequence[str]:
        """The folders that the compiler finds by itself on this machine, and that its command does not name."""
        return ()

    @abstractmethod
    def steps(self, job: Job, prefix: str) -> list[Step]:
        """The job's plain commands, which write the object to `prefix` + `OBJECT`."""

    @abstractmethod
    def recipe(self, job: Job) -> list[Step]:
        """The same commands with no path of this machine in them."""

    def compile(self, job: Job, context: JobContext, scan: Scan | None) -> Compiled:
        """Makes the object. Without `scan`, it must take no shortcut."""
        return run_steps(self.steps(job, context.prefix), context)

    @abstractmethod
    def inspect(self, product: Product) -> ObjectInfo:
        """Raises unless the object is whole, and for this arch."""

    def symbol_of(self, name: str, symbols: Collection[str], job: Job, context: JobContext) -> str | None:
        """The symbol for which a name stands at the end of the job's sources. `symbols` are the object's."""
        return None

    def side_files(self, job: Job) -> re.Pattern[str] | None:
        """The files that the job writes.

        The result is None if the job is known to write nothing but its object. Else, the names that it is expected to
        write.
        """
        return None

    def advice(self, job: Job, message: str) -> list[str]:
        """The likely remedies for a failed compile."""
        return []


class Toolchain(Protocol):
    """A back end's tools on this machine. It looks for each of them on first use."""

    def compiler(self, language: str, arch: TargetId) -> Compiler:
        """Raises, with the remedy, if a tool is missing or does not know the arch."""

    def accepted(self, archs: Sequence[TargetId]) -> list[TargetId]:
        """The archs that `arch=all` includes."""


def run_steps(steps: Sequence[Step], context: JobContext) -> Compiled:
    diagnostics = "".join([context.run(step).stderr for step in steps]).strip()
    return Compiled(Product(read_object_file(f"{context.output_folder}/{OBJECT}"), {}), diagnostics)


def read_object_file(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            if (size := os.fstat(file.fileno()).st_size) > MAX_OBJECT_BYTES:
                raise KbakeError(f"the object has {size:,} bytes, over the limit of {MAX_OBJECT_BYTES:,}")
            return file.read()
    except FileNotFoundError:
        raise KbakeError("the toolchain reported success but wrote no object") from None
