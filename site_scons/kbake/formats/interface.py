"""What `format=` can ask for besides archives."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kbake.model.arch import Arch
from kbake.model.package import Package
from kbake.model.provided import Provided
from kbake.model.target import TargetId


class Reader(NamedTuple):
    """How the commands read a format back."""

    opener: str
    """Names a `RocmFile` as `module:class`, which is made from a path."""
    magic: bytes
    suffixes: tuple[str, ...]
    folder_suffix: str = ""
    """Ends the name of the folder that a build puts such files in, if it has one."""
    code_diff: str = ""
    """Names the function behind `kbake diff --code` as `module:function`."""


class Format(NamedTuple):
    name: str
    module: str
    """Has the function `exports(options)`, which raises if a tool is missing or the archs clash."""
    reader: Reader | None = None
    is_package: bool = False
    """Whether it is what a package manager installs. It then gets the licence texts, and may hold other exports."""


class Companion(NamedTuple):
    """A file beside an export, whose name is known only once the package has been planned."""

    path: str
    """It is relative to the dist folder."""
    facts: object
    """Plain data that decides its bytes."""
    write: Callable[[str], None]


class Place(NamedTuple):
    """Where an export and its companions are installed."""

    folder: str
    """It lies below the package's own folder. A wheel always has them there."""
    shared: str = ""
    """A folder that others share, which takes its place if it is given. It is absolute, or relative to the prefix."""
    variable: str = ""
    """The variable that names the shared folder."""


class Needed(NamedTuple):
    """A file of the system's that an export is right for only as it is."""

    path: str
    variable: str
    """The variable that can name its package, as NAME=VERSION."""
    reason: str


class Workspace(NamedTuple):
    """What the writer of an export gets."""

    scratch: str
    """An empty folder."""
    run: Callable[[Sequence[str], str, Mapping[str, str]], object]
    """Runs a command in a folder, with that environment. It raises if the command fails."""
    plain_folder: Callable[[], str]
    """Gives a further empty folder, whose path has no character that a shell would take notice of."""


class Export(NamedTuple):
    """A file that is made from finished archives."""

    path: str
    """It is relative to the dist folder."""
    archs: tuple[TargetId, ...]
    facts: object
    """Plain data: all that decides the file's bytes besides those archives and kbake itself."""
    write: Callable[[Sequence[str], str, Workspace], None]
    """Takes the paths of the archives and then of the `inputs`, and the path to write."""
    inputs: tuple[str, ...] = ()
    """The other exports that it holds."""
    companions: tuple[Companion, ...] = ()
    place: Place | None = None
    """It has none unless `install` installs it."""
    in_packages: bool = False
    """Whether the package of its arch holds it too."""
    needs: Needed | None = None
    num_cu: int | None = None
    """The one CU count that it is for, if it is not for all."""

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path, *(each.path for each in self.companions))


class ExportOptions(NamedTuple):
    package: Package
    archs: Sequence[Arch]
    formats: Sequence[str]
    """All that `format=` names."""
    variables: Mapping[str, str]
    """The variables of the libraries and the back ends that the user has set."""
    host: Mapping[str, str]
    """The environment."""
    root: str
    """The project's folder."""
    python_version: Callable[[], str]
    """Gives the version of Python that the archives hold modules for, such as 3.12, if they hold any."""
    provided: Mapping[TargetId, Sequence[Provided]] = {}
    """What providers have added to each arch. It is empty until the package has been planned."""
    license_texts: tuple[tuple[str, bytes], ...] = ()
    """Each has a plain file name of its own. Only packages are given them."""
    held: Sequence[Export] = ()
    """The exports of other formats that packages hold."""
