"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kbake.model.errors import KbakeError

PARTIAL = ".part"


class WriteError(KbakeError):
    def __init__(self, path: str, error: OSError) -> None:
        self.outside_a_build = f"cannot write {path}: {error.strerror or error}; make room or allow writing there"
        super().__init__(f"{self.outside_a_build}, or choose another folder (build_dir=, dist_dir=)")


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """Gives a hidden name to write to, and renames that to `path` if the block succeeds and left a file."""
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.{os.urandom(6).hex()}{PARTIAL}")
    try:
        if folder and not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        yield partial
        if os.path.exists(partial):
            os.replace(partial, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError):
            raise WriteError(path, error) from None
        raise


def write_file(path: str, *parts: bytes) -> None:
    with replacing(path) as partial, open(partial, "wb") as file:
        file.writelines(parts)
