"""How much memory compilers may take, and a gate that holds them to it."""

import re
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Controller: (where it is mounted, its limits, the line of memory.stat that cannot be reclaimed).
_CGROUPS = {
    "": ("sys/fs/cgroup", ("memory.max", "memory.high"), "anon"),
    "memory": ("sys/fs/cgroup/memory", ("memory.limit_in_bytes",), "total_rss"),
}


def available_memory(root: Path = Path("/")) -> int:
    """The least that the machine, and any cgroup round this process, has left."""
    amounts = [1024 * kib for kib in _numbers(root / "proc/meminfo", "MemAvailable:")]
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in _CGROUPS.keys() & controllers.split(","):
            mount, limits, used = _CGROUPS[controller]
            group = Path(path.lstrip("/"))
            for folder in (root / mount / each for each in (group, *group.parents)):
                taken = sum(_numbers(folder / "memory.stat", used))
                amounts += [limit - taken for name in limits for limit in _numbers(folder / name, "")]
    return min(amounts, default=1 << 62)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _numbers(path: Path, label: str) -> list[int]:
    return [int(digits) for digits in re.findall(rf"^{label}\s*(\d+)", _text(path), re.MULTILINE)]


class Gate:
    """Admits compilers up to the job count, while each can have what the largest so far has taken."""

    def __init__(self, most: int, budget: int, each: int) -> None:
        self._most = most
        self._budget = budget
        self._each = each
        self._running = 0
        self._changed = threading.Condition()

    def note_peak(self, size: int) -> None:
        """Notes the peak memory for a compiler that is still running.

        The system reports only on those that have ended.
        """
        with self._changed:
            self._each = max(self._each, size)

    def room_for_idle(self) -> int:
        """How many compilers may wait in memory beside those that are admitted."""
        return max(0, min(self._most, self._fitting() - self._running))

    def _fitting(self) -> int:
        return self._budget // max(self._each, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)

    def _has_room(self) -> bool:
        return not self._running or self._running < min(self._most, self._fitting())

    @contextmanager
    def admitted(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(self._has_room)
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify()
