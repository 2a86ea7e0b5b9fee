"""Where a shared cache keeps its entries. A folder and a URL have the same layout as a local store."""

import logging
import os
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, Protocol, TypeVar
from urllib.parse import parse_qsl

from kbake.model.errors import KbakeError
from kbake.remote.exit import skip_native_exit_handlers
from kbake.store.atomic import WriteError, write_file
from kbake.store.results import Store, entry_path

_BOOLEANS = {"true": True, "false": False}
_BUSY_STATUSES = (429, 500, 502, 503, 504)
_RETRY_PAUSES_SECONDS = (0.2, 0.4, 0.8, 1.6)
# S3's error codes. Where an answer has no body, the code is the status.
_DENIED_CODES = ("AccessDenied", "403")
_BAD_CREDENTIALS_CODES = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken")

T = TypeVar("T")


class CacheBackend(Protocol):
    """Sealed entries by key. Any call may hang, or raise anything."""

    def read(self, key: str) -> bytes:
        """Raises FileNotFoundError if there is no such entry, or `Denied` if the server does not say."""

    def has(self, key: str) -> bool: ...

    def write(self, key: str, data: bytes) -> None: ...

    def exists(self) -> bool: ...


class Unusable(KbakeError):
    """Its words are kbake's own, so they hold no credentials."""


class Denied(Unusable):
    """The server answered 403 without blaming the credentials.

    S3 gives that answer for a missing entry too, if the reader may not list the bucket.
    """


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
        options = [] if is_web else parse_qsl(query)
        self._options: dict[str, object] = {name: _BOOLEANS.get(text.lower(), text) for name, text in options}
        if protocols[0] in ("s3", "s3a"):
            # Otherwise s3fs starts each read with HEAD, whose answer has no body to tell wrong credentials by.
            self._options = {"max_concurrency": 1, **self._options}
        self._opened: dict[int, tuple[Any, str]] = {}
        self._lock = threading.Lock()
        self._shared = False
        self._failure: Exception | None = None
        """Why the cache cannot be opened. It is kept so that the threads that waited do not each try again."""
        skip_native_exit_handlers()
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
            self._failure = Unusable(needed)
        except ValueError:
            self._failure = Unusable("fsspec knows no such protocol")

    def read(self, key: str) -> bytes:
        system, path = self._locate(key)
        return bytes(_request(lambda: system.cat_file(path)))

    def has(self, key: str) -> bool:
        system, path = self._locate(key)
        return bool(system.isfile(path))

    def write(self, key: str, data: bytes) -> None:
        system, path = self._locate(key)
        if not self._shared:  # object stores have no folders, and would take this as a request for a bucket
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
        _request(lambda: system.pipe_file(path, data))

    def exists(self) -> bool:
        system, folder = self._open()
        return bool(system.exists(f"{folder}/{self._suffix}"))

    def _locate(self, key: str) -> tuple[Any, str]:
        system, folder = self._open()
        return system, entry_path(folder, key) + self._suffix

    def _open(self) -> tuple[Any, str]:
        owner = 0 if self._shared else threading.get_ident()
        with self._lock:
            if self._failure:
                raise self._failure
            if owner not in self._opened:
                try:
                    self._opened[owner] = self._connect()
                except Exception as error:
                    if self._shared:  # else the connections of other threads may still be sound
                        self._failure = error
                    raise
            return self._opened[owner]

    def _connect(self) -> tuple[Any, str]:
        system, folder = self._fsspec.core.url_to_fs(self._url, **self._options)
        folder = folder.rstrip("/")
        if self._shared:  # else each of the first requests would set up a session of its own
            with suppress(FileNotFoundError, Denied):
                _request(lambda: system.cat_file(entry_path(folder, "0" * 64) + self._suffix))
        return system, folder


def _request(send: Callable[[], T]) -> T:
    """Sends a request, and repeats it while the server is busy. A refusal is raised in kbake's own words."""
    pauses = iter(_RETRY_PAUSES_SECONDS)
    while True:
        try:
            return send()
        except FileNotFoundError:
            raise
        except Exception as error:
            status, code = _status_and_code(error)
            if status in _BUSY_STATUSES and (pause := next(pauses, None)):
                time.sleep(pause * random.uniform(0.5, 1))  # so that the threads do not all come back at once
            elif status == 401 or code in _BAD_CREDENTIALS_CODES:
                reason = code if code in _BAD_CREDENTIALS_CODES else "HTTP status 401"
                raise Unusable(f"the server does not accept the credentials: {reason}") from None
            elif status == 403 and code in _DENIED_CODES:
                raise Denied("HTTP status 403: the credentials are wrong, or do not allow it") from None
            elif status:
                raise Unusable(f"HTTP status {status}") from None
            else:
                raise


def _status_and_code(error: Exception) -> tuple[int | None, str]:
    """The HTTP status and S3's error code. aiohttp's errors hold a status; s3fs's are caused by one of botocore's."""
    if isinstance(response := getattr(error.__cause__, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response.get("Error", {}).get("Code", "")
    status = getattr(error, "status", None)
    return (status, str(status)) if isinstance(status, int) else (None, "")
