"""What a library says of itself, and what its providers get and give. Every build imports this, so it is cheap."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from kbake.backends.interface import Variable
from kbake.formats.interface import ExportOptions, Format

if TYPE_CHECKING:
    from kbake.archive.reader import Archive
    from kbake.backends.toolbox import Toolbox
    from kbake.declare.document import Document
    from kbake.execute.kept_answers import KeptAnswers
    from kbake.execute.processes import Processes
    from kbake.execute.programs import Programs
    from kbake.formats.interface import Export
    from kbake.model.arch import Arch
    from kbake.plan.findings import Findings
    from kbake.plan.plan import Plan
    from kbake.plan.sources import Sources
    from kbake.store.snapshot import RecordingFiles, Snapshot


class Section(NamedTuple):
    """A key of solver.yaml that gives a solver's kernels, in place of `kernels`."""

    key: str
    provider: str
    """Names a `Provider` as `module:class`. It is made from a `Context`, and only if a solver has to be planned."""
    variables: tuple[str, ...] = ()
    """The variables, of the command line or of the environment, that decide its plans."""
    schema: Mapping[str, object] | None = None
    """The section's JSON Schema, unless schemas/solver.schema.json has it, as it does for editors."""
    language: str = ""
    """The language whose compiler `arch=all` asks, if it is not the usual one."""
    holds_python_modules: bool = False
    """Whether its solvers hold modules for the Python of that compiler, so that a wheel must be tagged for it."""


class Importer(NamedTuple):
    """A kind of file that `kbake import` takes."""

    name: str
    summary: str
    inputs: str
    """What a path may be, for the help."""
    function: str
    """Names the reader as `module:function`. It takes the paths, the arch, the CU count and a `Destination`."""
    device_from: str = ""
    """The part of a file that tells its GPU. Without one, the reader takes only the paths, and gives a list of keys."""


class Library(NamedTuple):
    sections: tuple[Section, ...] = ()
    formats: tuple[Format, ...] = ()
    variables: tuple[Variable, ...] = ()
    importers: tuple[Importer, ...] = ()
    commands: tuple[tuple[str, str], ...] = ()
    """The name and the module of each command that it adds to `kbake`."""
    warnings: Callable[[ExportOptions], Iterable[str]] = lambda options: ()
    """What is likely wrong with a build's variables, given what its providers have planned so far."""
    server: str = ""
    """Names a function as `module:function`, which takes a `Serving`. It gives the variables that make a program
    find the library's kernels in the package, and none if the package has no such kernels.
    """


class Serving(NamedTuple):
    """What `kbake run` and `kbake.serve` offer to a program."""

    path: str
    """The package's folder, or one of its files."""
    archives: Sequence[Archive]
    """They are none where a build was asked only for other formats."""
    command: Sequence[str]
    """It is empty for `kbake.serve`."""
    folder: str
    """An empty folder that no other user can write to, and that lasts as long as the program."""
    variables: Mapping[str, str]
    """The program's environment so far."""
    strict: bool


class Context(NamedTuple):
    """What a provider gets of the build."""

    package: str
    variables: Mapping[str, str]
    """The variables of the libraries and the back ends that the user has set."""
    environ: Mapping[str, str]
    configs: str
    source_dirs: Sequence[str]
    snapshot: Snapshot
    answers: KeptAnswers
    toolbox: Toolbox
    programs: Programs
    threads: int
    processes: Callable[[], Processes]
    """Gives what runs every child of the build, within `-j` and `job_memory=`."""
    seconds: Callable[[float], float]
    """Gives the limit of `timeout=`, or else the default that it is given."""
    scratch: Callable[[], str]
    """Gives a folder that ends with the build."""
    kept_folder: Callable[[], str]
    """Gives the build folder, or the scratch folder in a run that writes nothing."""
    announce: Callable[[str, int, bool], None]
    """Takes a line for the user, the number of questions that are put to the library, and whether they are a check."""


class Provider(Protocol):
    """Turns a section of solver.yaml into plans. Its methods may be called from several threads."""

    def plan(self, document: Document, arch: Arch, sources: Sources, files: RecordingFiles, findings: Findings) -> Plan:
        """The plan holds until a file changes that was asked of `files`."""

    def check(self, documents: Sequence[Document], arch: Arch, export: Export, path: str) -> None:
        """Raises if the file at the path must not be published as that export. The documents are its own solvers'."""
