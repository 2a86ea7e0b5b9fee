"""The cache that several trees share, behind each one's own store."""

from collections.abc import Callable
from typing import Any

from kbake.model.errors import KbakeError
from kbake.store.results import Store


class SharedCache:
    """Trouble here costs one warning and some compiles, never the build."""

    def __init__(self, folder: str, warn: Callable[[str], None], *, read_only: bool) -> None:
        self._store = Store(folder, read_only=read_only)
        self._warn = warn

    def get(self, key: str) -> Any:
        return self._store.get(key)

    def has(self, key: str) -> bool:
        return self._store.has(key)

    def put(self, key: str, value: object) -> None:
        try:
            self._store.put(key, value)
        except KbakeError:
            self._store.read_only = True
            self._warn(f"cache={self._store.folder} cannot be written to; results are kept locally only")
