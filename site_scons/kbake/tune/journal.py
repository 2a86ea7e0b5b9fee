"""The outcomes of a run so far, kept beside its output so that an interrupted run can resume."""

import fcntl
import json
import os
from contextlib import suppress

from kbake.model.errors import KbakeError
from kbake.tune.outcome import Outcome


class Journal:
    """One line for each outcome. It is also the lock on the output."""

    def __init__(self, output: str) -> None:
        folder, name = os.path.split(output)
        self._path = os.path.join(folder, f".{name}.journal")
        os.makedirs(folder or ".", exist_ok=True)
        self._file = open(self._path, "a+b", buffering=0)  # noqa: SIM115
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise KbakeError(f"another run is tuning into {output}; wait for it, or name another --output") from None
        self._file.seek(0)
        self.outcomes: dict[str, Outcome] = {}
        for line in self._file.readall().splitlines():
            with suppress(ValueError, TypeError):  # cut short by a kill
                key, *outcome = json.loads(line)
                self.outcomes[key] = Outcome(*outcome)

    def add(self, key: str, outcome: Outcome) -> None:
        self.outcomes[key] = outcome
        self._file.write(b"\n" + json.dumps([key, *outcome]).encode())

    def close(self, *, finished: bool) -> None:
        if finished or not self.outcomes:
            with suppress(FileNotFoundError):
                os.unlink(self._path)
        self._file.close()
