"""The cache that several trees share, behind each one's own store.

Requests run on threads of their own, which nobody has to join, so one that never returns holds nothing up.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from queue import SimpleQueue

import zstandard

from kbake.backends.compiler import Product
from kbake.execute.executor import Inspect
from kbake.model.errors import KbakeError
from kbake.model.record import decode
from kbake.remote.cache_backends import CacheBackend, Denied, Unusable
from kbake.store.record import pack, seal, unpack, unseal
from kbake.store.results import Store

READERS, WRITERS = 16, 8
PATIENCE_SECONDS = 15.0
# An answer is prompt if it takes a second at most, and another for each megabyte.
_PROMPT_SECONDS, _PROMPT_BYTES_A_SECOND = 1.0, 1e6

_DAMAGED = "has a damaged entry; what is damaged is compiled again"


class _Known(Enum):
    ASKED = auto()
    HELD = auto()
    LACKING = auto()


class SharedCache:
    """Trouble here costs one warning and some compiles, never the build.

    The build waits at most `PATIENCE_SECONDS` for it, however many threads wait. Each prompt answer gives one second
    of that allowance back, so a cache that keeps answering is never given up.
    """

    def __init__(self, backend: CacheBackend, store: Store, warn: Callable[[str], None], *, read_only: bool) -> None:
        self.pending_uploads: set[str] = set()
        """The keys that were offered, and are not known to have arrived."""
        self._backend = backend
        self._store = store
        self._warn = warn
        self.read_only = read_only
        self._reading, self._writing, self._warned = True, not read_only, False
        self._known: dict[str, _Known] = {}
        self._unstored: dict[str, Product] = {}
        self._groups: dict[str, object] = {}
        """The entries of `ask_group` that nobody has taken yet."""
        self._sending = 0
        self._looked = False
        self._was_denied, self._was_read = False, False
        """A denied read counts as a miss. Only one that succeeds shows that the credentials allow reading at all."""
        self._wait_budget = PATIENCE_SECONDS
        self._waiters, self._charged_until = 0, 0.0
        self._changed = threading.Condition()
        self._reads: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._writes: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads = [self._reads] * READERS + [self._writes] * WRITERS
        """The queue that each thread serves."""
        for queue in self._threads:
            threading.Thread(target=self._serve, args=(queue,), daemon=True).start()

    def ask(self, key: str, inspect: Inspect) -> None:
        """Starts to bring an entry into the store."""
        with self._changed:
            if self._reading and key not in self._known:
                self._known[key] = _Known.ASKED
                self._reads.put(partial(self._read, key, inspect))

    def get(self, key: str, inspect: Inspect) -> Product | None:
        self.ask(key, inspect)
        self._wait(lambda: self._known.get(key) is not _Known.ASKED)
        return self._unstored.get(key) or self._store.get(key, Product)

    def offer(self, key: str) -> None:
        """Starts to copy an entry of the store to the cache, unless it is there."""
        with self._changed:
            if self.read_only or key in self.pending_uploads or self._known.get(key) is _Known.HELD:
                return
            self.pending_uploads.add(key)
            self._sending += 1
            self._writes.put(partial(self._send, partial(self._write, key)))

    def ask_group(self, key: str) -> None:
        """Starts to read an entry that builds rewrite, and that the store therefore does not keep."""
        with self._changed:
            if self._reading and key not in self._groups:
                self._groups[key] = _Known.ASKED
                self._reads.put(partial(self._read_group, key))

    def take_group(self, key: str) -> object:
        """The entry's value, or None. The next call reads it again."""
        self.ask_group(key)
        self._wait(lambda: self._groups.get(key) is not _Known.ASKED)
        return None if (value := self._groups.pop(key, None)) is _Known.ASKED else value

    def put_group(self, key: str, value: object) -> None:
        with self._changed:
            self._sending += 1
            self._writes.put(partial(self._send, partial(self._write_group, key, value)))

    def flush(self) -> None:
        """Waits for what was offered."""
        self._wait(lambda: not (self._sending and self._writing))

    def warn_if_absent(self) -> None:
        """Warns of a cache that is not there.

        To a reader, a misspelt place or a lack of permission looks like a cache that lacks every entry.
        """

        def look() -> None:
            with suppress(Exception):
                if not self._backend.exists():
                    self._trouble("holds nothing, or is not there; check its name")
            self._looked = True

        if self._was_denied and not self._was_read:
            self._trouble(
                "answered every look-up with HTTP status 403: either the credentials do not allow reading, "
                "or it holds none of these jobs and may not be listed"
            )
        elif self._known and not self._looked and _Known.HELD not in self._known.values():
            self._reads.put(look)
            self._wait(lambda: self._looked)

    def cancel(self) -> None:
        with self._changed:
            self._reading = self._writing = False
            self._changed.notify_all()

    def close(self) -> None:
        self.cancel()
        for queue in self._threads:
            queue.put(None)

    def _serve(self, queue: "SimpleQueue[Callable[[], None] | None]") -> None:
        while request := queue.get():
            request()
            with self._changed:
                self._changed.notify_all()

    def _fetch(self, key: str) -> bytes | None:
        started, data = time.monotonic(), None
        try:
            with suppress(FileNotFoundError):
                data = self._backend.read(key) if self._reading else None
                self._was_read |= data is not None
        except Denied:
            self._was_denied = True
        except Exception as error:
            self._trouble(f"cannot be used ({describe(error)}); the build goes on without it")
            self.cancel()
        self._answered(started, len(data or b""))
        return data

    def _read_group(self, key: str) -> None:
        value = None
        if (data := self._fetch(key)) is not None:
            try:
                value = unpack(zstandard.decompress(decode(bytes, unseal(key, data))))
            except (ValueError, TypeError, zstandard.ZstdError):
                self._trouble(_DAMAGED)
        self._groups[key] = value

    def _read(self, key: str, inspect: Inspect) -> None:
        known = _Known.LACKING
        if (data := self._fetch(key)) is not None:
            if not (entry := checked_entry(key, data, inspect)):
                self._trouble(_DAMAGED)
            elif self._store.read_only:
                self._unstored[key], known = entry, _Known.HELD
            else:
                with suppress(KbakeError):  # the job meets the same trouble, and reports it
                    self._store.put(key, entry)
                    known = _Known.HELD
        with self._changed:
            self._known[key] = known

    def _write(self, key: str) -> int:
        data, is_lacking = b"", self._known.get(key) is _Known.LACKING or not self._backend.has(key)
        if is_lacking and (entry := self._store.get(key, Product)):
            self._backend.write(key, data := seal(key, entry))
            self._check_readable(key)
        with self._changed:
            self._known[key] = _Known.HELD
            self.pending_uploads.discard(key)
        return len(data)

    def _write_group(self, key: str, value: object) -> int:
        self._backend.write(key, data := seal(key, zstandard.compress(pack(value))))
        return len(data)

    def _send(self, write: Callable[[], int]) -> None:
        """`write` tells how many bytes it has sent."""
        started = time.monotonic()
        try:
            if self._writing:
                self._answered(started, write())
        except Exception as error:
            self._trouble(f"cannot be written to ({describe(error)}); results are kept locally only")
            self._writing = False
        with self._changed:
            self._sending -= 1

    def _check_readable(self, key: str) -> None:
        """Reads back an entry that was just written, if the cache has so far denied every read."""
        if self._was_denied and not self._was_read:
            try:
                self._backend.read(key)
                self._was_read = True
            except Denied as error:
                self._trouble(f"takes uploads, but cannot be read ({error}); nothing is taken from it")

    def _answered(self, started: float, size: int) -> None:
        if time.monotonic() - started <= _PROMPT_SECONDS + size / _PROMPT_BYTES_A_SECOND:
            with self._changed:
                self._charge()
                self._wait_budget = min(PATIENCE_SECONDS, self._wait_budget + _PROMPT_SECONDS)

    def _wait(self, done: Callable[[], bool]) -> None:
        with self._changed:
            self._charge()
            self._waiters += 1
            while self._reading and not done():
                if self._wait_budget <= 0:
                    self._trouble(f"kept the build waiting for {PATIENCE_SECONDS:g} seconds; it goes on without it")
                    self.cancel()
                else:
                    self._changed.wait(self._wait_budget)
                    self._charge()
            self._waiters -= 1

    def _charge(self) -> None:
        now = time.monotonic()
        if self._waiters:
            self._wait_budget -= now - self._charged_until
        self._charged_until = now

    def _trouble(self, words: str) -> None:
        with self._changed:
            if self._reading and not self._warned:
                self._warned = True
                self._warn(words)


def checked_entry(key: str, data: bytes, inspect: Inspect) -> Product | None:
    """The entry in a record.

    It is None unless the record is whole, holds an object for this arch, and names no file outside a job's folder.
    """
    try:
        inspect(product := decode(Product, unseal(key, data)))
    except (KbakeError, ValueError, LookupError, TypeError):
        return None
    return None if any({"", ".."}.intersection(name.split("/")) for name in product.side_files) else product


def describe(error: Exception) -> str:
    """A library's own words may quote the URL or a key, so only the kind of failure is told."""
    if isinstance(error, Unusable):
        return str(error)
    if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno > 0:
        return os.strerror(error.errno)
    return type(error).__name__
