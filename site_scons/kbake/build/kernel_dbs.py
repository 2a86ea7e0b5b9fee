"""What goes with a kernel DB where MIOpen was asked: its other DBs, and warnings of what MIOpen will not find."""

import os
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

from kbake.build.output import Output
from kbake.build.settings import Settings
from kbake.model.arch import Arch
from kbake.model.miopen_use import DbFile, MiopenUse
from kbake.model.target import TargetId
from kbake.store.memo import Records


def packaged_dbs(uses: Collection[MiopenUse]) -> list[DbFile]:
    """Two solvers' files of one name are equal, or the check of the kernel DB refuses them."""
    return sorted({each.name: each for use in uses for each in use.packaged_dbs}.values())


def unreachable_kernels(uses: Collection[MiopenUse], arch: Arch, settings: Settings) -> Iterator[str]:
    """A warning for each way in which the variables keep the kernels from MIOpen."""
    for use in uses:
        if {"deb", "rpm"}.intersection(settings.format) and not ("kdb" in settings.format and settings.kdb_dir):
            remedy = f"add {'' if 'kdb' in settings.format else 'kdb to format=, and '}kdb_dir={use.own_folder}"
            yield f"MIOpen will not find the kernels of these packages by itself; {remedy}"
        if "kdb" in settings.format and settings.kdb_names == "per-cu" and use.num_cu != arch.num_cu:
            counts = ",".join(map(str, use.num_cu))
            yield f"some of the DBs for {arch.target} are for a CU count that gets no kernel DB; add num_cu={counts}"


def delivered_dbs(records: Records, package: str, target: TargetId) -> tuple[str, ...]:
    """The paths that the last build put beside the arch's kernel DB."""
    return records.get(_record(package, target), tuple[str, ...]) or ()


class DbDelivery:
    """Puts the DBs beside a kernel DB. They are no nodes, since their names are known only after planning."""

    def __init__(self, package: str, root: str, records: Records, output: Callable[[str], Output]) -> None:
        self._package = package
        self._root = root
        self._records = records
        self._output = output
        self._lock = threading.Lock()

    def is_done(self, target: TargetId, folder: str, files: list[DbFile]) -> bool:
        return not self._outdated(folder, files) and not self._dropped(target, folder, files)

    def deliver(self, target: TargetId, folder: str, files: list[DbFile], publish: Callable[[str], None]) -> None:
        from kbake.miopen.databases import write_database  # an idle build loads nothing of MIOpen's

        with self._lock:
            for output, file in self._outdated(folder, files):
                output.prepare(file.sha256, partial(write_database, file, self._root))
                publish(output.path)
            for path in self._dropped(target, folder, files):
                with suppress(FileNotFoundError):
                    os.unlink(path)
            self._records.put(_record(self._package, target), tuple(f"{folder}/{file.name}" for file in files))

    def _outdated(self, folder: str, files: list[DbFile]) -> list[tuple[Output, DbFile]]:
        outputs = [(self._output(f"{folder}/{file.name}"), file) for file in files]
        return [(output, file) for output, file in outputs if not output.is_fresh(file.sha256)]

    def _dropped(self, target: TargetId, folder: str, files: list[DbFile]) -> set[str]:
        earlier = delivered_dbs(self._records, self._package, target)
        return {path for path in earlier if os.path.dirname(path) == folder} - {f"{folder}/{f.name}" for f in files}


def _record(package: str, target: TargetId) -> str:
    return f"{package}/{target.slug}/delivered.dbs"
