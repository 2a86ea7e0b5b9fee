"""Opens the libraries' providers for one package, each when it is first needed."""

import threading
from collections.abc import Callable

from kbake.libraries.interface import Context, Provider
from kbake.libraries.registry import SECTIONS


class Providers:
    def __init__(self, context: Callable[[], Context]) -> None:
        self._context = context
        self._opened: dict[str, Provider] = {}
        self._lock = threading.Lock()

    def __getitem__(self, section: str) -> Provider:
        from pkgutil import resolve_name  # an idle build opens none

        with self._lock:
            if section not in self._opened:
                self._opened[section] = resolve_name(SECTIONS[section].provider)(self._context())
            return self._opened[section]
