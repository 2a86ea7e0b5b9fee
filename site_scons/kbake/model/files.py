"""How a build looks at its inputs."""

from typing import NamedTuple, Protocol

from kbake.model.errors import DeclarationError, KbakeError

WHERE_IT_LEADS = "//."
"""The ending of a path whose state is its real path. Code that resolves a link depends on that."""


class Files(Protocol):
    """A view of the file system that remembers all it was asked, the answers "no" included.

    Paths are absolute, or relative to the project.
    """

    def is_file(self, path: str) -> bool: ...

    def read(self, path: str, limit: int) -> bytes: ...

    def names(self, folder: str) -> list[str]:
        """The sorted entries of a folder; none if it is missing."""


class HashedFiles(Files, Protocol):
    def state(self, path: str) -> str | None:
        """The file's SHA-256; None if there is no file."""


class Search(NamedTuple):
    """A look-up of each of some names in each of some folders. It stands for that product, which can be large."""

    folders: tuple[str, ...]
    """Each is empty or ends in a slash."""
    names: tuple[str, ...]


def refuse_empty_or_lfs_pointer(path: str, data: bytes) -> None:
    """Refuses what a checkout leaves in place of a file that it could not fetch."""
    if data.startswith(b"version https://git-lfs."):
        raise KbakeError(f"{path}: this is a Git LFS pointer, not the file; run `git lfs pull`")
    if not data.strip():
        raise KbakeError(f"{path}: the file is empty; restore it, or remove it from the project")


def decode_text(path: str, data: bytes, remedy: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DeclarationError(f"{path}:{line}: byte {data[error.start]:#x} is not UTF-8; {remedy}") from None
