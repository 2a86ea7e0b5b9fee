"""What `format=` can ask for besides archives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kbake.model.target import TargetId


class Export(NamedTuple):
    """A file that is made from finished archives."""

    path: str
    """Relative to the dist folder."""
    archs: tuple[TargetId, ...]
    facts: object
    """Plain data: all that decides the file's bytes besides those archives and kbake itself."""
    write: Callable[[Sequence[str], str, str], None]
    """Takes the archives' paths, in the order of `archs`, the path to write, and an empty scratch folder."""
