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


class PendingFile:
    """A file that is written under a hidden name, and then renamed."""

    def __init__(self, path: str) -> None:
        self.path = path
        folder, name = os.path.split(path)
        self.partial = os.path.join(folder, f".{name}.{os.urandom(6).hex()}{PARTIAL}")

    @contextmanager
    def writing(self) -> Iterator[str]:
        """Gives the hidden name. If the block fails, nothing is left under it."""
        try:
            if (folder := os.path.dirname(self.path)) and not os.path.isdir(folder):
                os.makedirs(folder, exist_ok=True)
            yield self.partial
        except BaseException as error:
            self.discard()
            if isinstance(error, OSError):
                raise WriteError(self.path, error) from None
            raise

    def publish(self) -> None:
        with self.writing():
            os.replace(self.partial, self.path)

    def discard(self) -> None:
        with suppress(OSError):
            os.unlink(self.partial)


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """Gives a hidden name to write to, and renames that to `path` if the block succeeds and left a file."""
    with PendingFile(path).writing() as partial:
        yield partial
        if os.path.exists(partial):
            os.replace(partial, path)


def write_file(path: str, *parts: bytes) -> None:
    with replacing(path) as partial, open(partial, "wb") as file:
        file.writelines(parts)
