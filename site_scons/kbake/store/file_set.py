"""Several files that appear together, readable by everyone whatever the umask."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress

from kbake.store.atomic import PARTIAL

Content = str | bytes
"""The path of a file to copy, or the bytes themselves."""


def is_in_place(path: str, content: Content) -> bool:
    import filecmp

    if not os.path.isfile(path):
        return False
    if isinstance(content, str):
        return os.path.isfile(content) and filecmp.cmp(content, path, shallow=False)
    with open(path, "rb") as file:
        return file.read(len(content) + 1) == content


def place_files(files: Mapping[str, Content]) -> None:
    """Writes every file under a hidden name before it renames any. If that fails, no trace is left."""
    made: list[str] = []
    partials: dict[str, str] = {}
    try:
        for path, content in files.items():
            folder, name = os.path.split(path)
            _make_folder(folder, made)
            if os.path.isdir(path):
                raise IsADirectoryError(0, "a folder is in the way", path)
            partials[path] = os.path.join(folder, f".{name}{PARTIAL}")
            _write(partials[path], content)
        for path, partial in partials.items():
            os.replace(partial, path)
    except BaseException:
        for partial in partials.values():
            with suppress(OSError):
                os.unlink(partial)
        for folder in reversed(made):
            with suppress(OSError):
                os.rmdir(folder)
        raise


def _make_folder(folder: str, made: list[str]) -> None:
    if not os.path.isdir(folder):
        _make_folder(os.path.dirname(folder), made)
        os.makedirs(folder, exist_ok=True)  # another arch's install may be making it too
        made.append(folder)
        os.chmod(folder, 0o755)


def _write(path: str, content: Content) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)  # what a killed run left
    with open(path, "xb") as file:
        if isinstance(content, bytes):
            file.write(content)
        else:
            with open(content, "rb") as source:
                shutil.copyfileobj(source, file)
        file.flush()
        os.fchmod(file.fileno(), 0o644)
        os.fsync(file.fileno())
