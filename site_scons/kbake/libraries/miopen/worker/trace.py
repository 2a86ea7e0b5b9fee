"""What MIOpen's log tells of one call: the solvers that apply, their configs, and the kernels that it looks up."""

import re

from kbake.libraries.miopen.problem import KernelKey
from kbake.libraries.miopen.worker.log import LogLine
from kbake.libraries.miopen.worker.messages import SolverRun
from kbake.libraries.miopen.worker.placeholders import Placeholders

LOOK_UP = re.compile(r'(Loading|Successfully loaded|Unable to load) binary for: "?([^";]+)"?; args: (.*)')
_STORED_CONFIG = re.compile(r"[^=]*=[^:]+:(.*)")
_DEFAULT_CONFIG = re.compile(r"(?:Returns: |Final config: )?([\w<>\[\]., +-]+,[\w<>\[\]., +-]+|[0-9]+)")
_LOGS_DEFAULT = ("GetDefaultPerformanceConfig", "GetPerformanceConfigBase", "HeuristicInit")


class Trace:
    def __init__(self, placeholders: Placeholders) -> None:
        self.solvers: list[str] = []
        """Those that Find has found to apply, or that a call has named."""
        self.facts: list[str] = []
        """The lines that give the device's name and the versions."""
        self.keys: dict[KernelKey, bool] = {}
        """The keys that were looked up, each with whether MIOpen got it from the system's kernel DB."""
        self.searches: dict[str, set[KernelKey]] = {}
        """The keys that each solver's search has looked up."""
        self._search: set[KernelKey] = set()
        self._placeholders = placeholders
        self._config = ""
        self._is_tuned = False
        self._stored_config = ""

    def read(self, line: LogLine) -> None:
        function, text = line.function, line.text
        if function == "LoadBinary" and (match := LOOK_UP.match(text)):
            self._looked_up(match[1], KernelKey(match[2], match[3]))
        elif function == "SearchForAllSolutions" and text.endswith(": Success."):
            self.solvers.append(text.removesuffix(": Success."))
        elif text.startswith("Starting search: "):
            self._search = self.searches.setdefault(text.removeprefix("Starting search: ").partition(",")[0], set())
        elif text.startswith("...Score: "):
            self._search = set()
        elif text.startswith("solver_id = "):
            self.solvers.append(text.removeprefix("solver_id = ").partition(", workspace")[0])
        elif function == "GetValues" and (match := _STORED_CONFIG.fullmatch(text)):
            self._stored_config = match[1]
        elif "record loaded: " in text:
            self._config, self._is_tuned = self._stored_config, True
        elif "loaded from Perf Db" in text and text.startswith("Invalid"):
            self._config, self._is_tuned = "", False
        elif function in _LOGS_DEFAULT and not self._is_tuned and (match := _DEFAULT_CONFIG.fullmatch(text)):
            self._config = match[1]
        elif text.startswith("Raw device name: ") or ", HIP version " in text:
            self.facts.append(text)

    def is_in_kdb(self, key: KernelKey) -> bool:
        """For a key that MIOpen has not looked up, the kernel DB is asked directly."""
        return self.keys[key] if key in self.keys else self._placeholders.is_in_kdb(key)

    def as_run(self, solver: str, *, uses_blas: bool = False) -> SolverRun:
        missing = tuple(number for number, is_found in enumerate(self.keys.values()) if not is_found)
        return SolverRun(
            solver, self._config, "tuned" if self._is_tuned else "default", uses_blas, tuple(self.keys), missing
        )

    def _looked_up(self, stage: str, key: KernelKey) -> None:
        if stage == "Unable to load":  # its next step would be to compile
            raise SystemExit(f"it does not find {key.name} in the kernel DB, although the key is there")
        self._search.add(key)
        is_placeholder = self._placeholders.supply(key)
        self.keys[key] = stage != "Loading" and not is_placeholder
