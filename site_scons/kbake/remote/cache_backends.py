"""Where a shared cache keeps its entries. A folder and a URL have the same layout as a local store."""

import logging
import os
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any, Protocol
from urllib.parse import parse_qsl

from kbake.model.errors import KbakeError
from kbake.store.atomic import WriteError, write_file
from kbake.store.results import Store, entry_path

_BOOLEANS = {"true": True, "false": False}


class CacheBackend(Protocol):
    """Sealed entries by key. Any call may hang, or raise anything."""

    def read(self, key: str) -> bytes:
        """Raises FileNotFoundError if there is no such entry."""

    def has(self, key: str) -> bool: ...

    def write(self, key: str, data: bytes) -> None: ...

    def exists(self) -> bool: ...


class Unusable(KbakeError):
    """Its words are kbake's own, so they hold no credentials."""


def open_backend(place: str, root: str, *, read_only: bool) -> CacheBackend:
    if "://" in place and not place.startswith("file://"):
        return _Url(place)
    return _Folder(os.path.join(root, place.removeprefix("file://")), read_only)


class _Folder:
    def __init__(self, folder: str, read_only: bool) -> None:
        self._folder = folder
        self._store = Store(folder, read_only=read_only)

    def has(self, key: str) -> bool:
        self._store.mark_used(key)  # whoever asks has the entry in use
        return self._store.has(key)

    def read(self, key: str) -> bytes:
        self._store.mark_used(key)
        with open(entry_path(self._folder, key), "rb", buffering=0) as file:
            return file.read()

    def write(self, key: str, data: bytes) -> None:
        try:
            write_file(entry_path(self._folder, key), data)
        except WriteError as error:
            raise error.__context__ or error from None

    def exists(self) -> bool:
        return os.path.isdir(self._folder)


class _Url:
    def __init__(self, url: str) -> None:
        protocols = url.partition("://")[0].split("::")
        self._url, mark, query = url.partition("?")
        is_web = protocols[-1] in ("http", "https")
        self._suffix = mark + query if is_web else ""
        self._options = {} if is_web else {name: _BOOLEANS.get(text.lower(), text) for name, text in parse_qsl(query)}
        self._opened: dict[int, tuple[Any, str]] = {}
        self._lock = threading.Lock()
        self._shared, self._obstacle = False, ""
        logging.lastResort = logging.NullHandler()  # the libraries log URLs, credentials and all
        needed = "a URL needs kbake's `remote` extra"
        try:
            # Imported at once, so that the time it takes is not held against the server.
            self._fsspec = import_module("fsspec")
            needed = "fsspec's package for this protocol is not installed, such as s3fs for s3://"
            kinds = [self._fsspec.get_filesystem_class(protocol) for protocol in protocols]
            # Only the asynchronous file systems are safe to share between threads.
            self._shared = bool(kinds[0].async_impl)
        except ImportError:
            self._obstacle = needed
        except ValueError:
            self._obstacle = "fsspec knows no such protocol"

    def read(self, key: str) -> bytes:
        system, path = self._locate(key)
        return bytes(system.cat_file(path))

    def has(self, key: str) -> bool:
        system, path = self._locate(key)
        return bool(system.isfile(path))

    def write(self, key: str, data: bytes) -> None:
        system, path = self._locate(key)
        if not self._shared:  # object stores have no folders, and would take this as a request for a bucket
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
        system.pipe_file(path, data)

    def exists(self) -> bool:
        system, folder = self._open()
        return bool(system.exists(f"{folder}/{self._suffix}"))

    def _locate(self, key: str) -> tuple[Any, str]:
        system, folder = self._open()
        return system, entry_path(folder, key) + self._suffix

    def _open(self) -> tuple[Any, str]:
        if self._obstacle:
            raise Unusable(self._obstacle)
        owner = 0 if self._shared else threading.get_ident()
        with self._lock:
            if owner not in self._opened:
                system, folder = self._fsspec.core.url_to_fs(self._url, **self._options)
                if self._shared:  # else each of the first requests would set up a session of its own
                    with suppress(FileNotFoundError):
                        system.cat_file(f"{folder.rstrip('/')}/00/{'0' * 64}{self._suffix}")
                self._opened[owner] = system, folder.rstrip("/")
            return self._opened[owner]
