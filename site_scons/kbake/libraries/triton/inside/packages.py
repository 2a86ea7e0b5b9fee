"""The packages that have been unpacked for a program, and what it is told when they do not serve it."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kbake.archive import miss_log
from kbake.libraries.triton.records import Specialisation, Table, unsupported
from kbake.model.errors import KbakeError, brief
from kbake.model.record import from_json

CONTENTS = "contents.json"


class Contents(NamedTuple):
    """The file that tells what an unpacked folder holds. The objects and C modules lie beside it."""

    name: str
    strict: bool
    tables: tuple[Table, ...]


class Packages:
    def __init__(self, folders: Callable[[], str]) -> None:
        """`kbake.serve` can add a folder at any time."""
        self._folders = folders
        self._read: dict[str, Contents] = {}

    def all(self) -> dict[str, Contents]:
        """Each package by its folder, which is gone if the program has outlived `kbake run`."""
        for folder in filter(None, self._folders().split(os.pathsep)):
            if folder not in self._read:
                with suppress(FileNotFoundError):
                    self._read[folder] = from_json(Contents, Path(folder, CONTENTS).read_bytes())
        return dict(self._read)

    def tables(self) -> list[tuple[str, Table]]:
        return [(folder, table) for folder, contents in self.all().items() for table in contents.tables]

    def can_serve(self, triton_version: str) -> bool:
        if objection := unsupported(triton_version):
            self.refuse_if_strict(objection)
            self._say_once(f"{objection}, so nothing is served")
        return not objection

    def miss(self, wanted: Specialisation, triton_version: str, build_hash: Callable[[], str]) -> None:
        mismatches = list(
            dict.fromkeys(
                each for _, table in self.tables() for each in _mismatches(table, triton_version, build_hash())
            )
        )
        held = [each.specialisation for _, table in self.tables() for each in table.kernels.values()]
        if not any(each.arch == wanted.arch for each in held):
            mismatches.append(f"it has no kernels for {wanted.arch}")
        names = " and ".join(each.name for each in self.all().values())
        if log := miss_log.chosen_log():
            miss_log.note_miss(log, {"package": names, **wanted._asdict()})
        config = f" ({wanted.config})" if wanted.config else ""
        self.refuse_if_strict(
            f"{names} does not have {wanted.kernel}{config}: {'; '.join(mismatches) or _difference(wanted, held)}"
        )
        if mismatches:
            self._say_once(f"{names} does not match this program, so Triton compiles: {'; '.join(mismatches)}")

    def refuse_if_strict(self, message: str) -> None:
        for folder, contents in self.all().items():
            if contents.strict:
                with suppress(OSError):
                    Path(folder, "refused").write_text(message)  # for `kbake run`, in case the program goes on
                raise KbakeError(message)

    def _say_once(self, message: str) -> None:
        """Of all the program's processes, the first to make the file says it."""
        for folder in list(self.all())[:1]:
            with suppress(OSError):
                Path(folder, "said").touch(exist_ok=False)
                print(f"kbake: {message}", file=sys.stderr)


def _mismatches(table: Table, triton_version: str, build_hash: str) -> Iterator[str]:
    from importlib import metadata  # it is slow to import, and most runs have no miss

    if table.python != (python := "{}.{}".format(*sys.version_info)):
        yield f"it is for Python {table.python}, not {python}"
    elif table.triton != triton_version:
        yield f"it is for Triton {table.triton}, not {triton_version}"
    elif table.build != build_hash:
        yield f"it is for another build of Triton {table.triton}"
    for name, version in table.libraries.items():
        with suppress(metadata.PackageNotFoundError):
            if (installed := metadata.version(name)) != version:
                yield f"it is for {name} {version}, not {installed}"


def _difference(wanted: Specialisation, held: list[Specialisation]) -> str:
    """How the kernel differs from the most similar one of the package."""
    kinds = {
        "signature": "the type of",
        "constants": "the constant",
        "attributes": "what is known of",
        "options": "the option",
    }

    def differences(other: Specialisation) -> list[str]:
        return [
            f"{words} {name} is {brief(ours.get(name, 'not set'))}, not {brief(theirs.get(name, 'not set'))}"
            for kind, words in kinds.items()
            for ours, theirs in [(getattr(wanted, kind), getattr(other, kind))]
            for name in {**ours, **theirs}
            if repr(ours.get(name, "not set")) != repr(theirs.get(name, "not set"))
        ]

    if not (similar := [differences(each) for each in held if each[:2] == wanted[:2]]):
        return "it has no kernel of that function"
    return (
        "; ".join(sorted(similar, key=len)[0]) or "the function's text, its line or one of Triton's variables differs"
    )
