"""The perf DBs and find DBs that go with a kernel DB. Without them, MIOpen would ask for other configs."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kbake.build.output import Output
from kbake.model.miopen_use import DbFile
from kbake.store.memo import Records


class DbDelivery:
    """Puts those DBs beside the kernel DB. They are no nodes, since their names are known only after planning."""

    def __init__(self, root: str, records: Records, output: Callable[[str], Output]) -> None:
        self._root = root
        self._records = records
        self._output = output
        self._lock = threading.Lock()

    def is_done(self, record: str, folder: str, files: list[DbFile]) -> bool:
        """`record` is the name under which the arch's files are remembered."""
        return not self._outdated(folder, files) and not self._dropped(record, folder, files)

    def deliver(self, record: str, folder: str, files: list[DbFile], publish: Callable[[str], None]) -> None:
        from kbake.miopen.databases import write_database  # an idle build loads nothing of MIOpen's

        with self._lock:
            for output, file in self._outdated(folder, files):
                output.prepare(file.sha256, partial(write_database, file, self._root))
                publish(output.path)
            for path in self._dropped(record, folder, files):
                with suppress(FileNotFoundError):
                    os.unlink(path)
            self._records.put(record, tuple(f"{folder}/{file.name}" for file in files))

    def _outdated(self, folder: str, files: list[DbFile]) -> list[tuple[Output, DbFile]]:
        outputs = [(self._output(f"{folder}/{file.name}"), file) for file in files]
        return [(output, file) for output, file in outputs if not output.is_fresh(file.sha256)]

    def _dropped(self, record: str, folder: str, files: list[DbFile]) -> set[str]:
        earlier = {path for path in self._records.get(record, tuple[str, ...]) or () if os.path.dirname(path) == folder}
        return earlier - {f"{folder}/{file.name}" for file in files}
