"""The environment that compilers run in. Nothing else of the user's reaches them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

# These find programs, libraries and scratch space; what they find is fingerprinted instead.
_UNKEYED = ("PATH", "TMPDIR", "LD_LIBRARY_PATH", "NIX_BUILD_TOP", "NIX_BUILD_CORES", "NIX_LOG_FD")
# `__DATE__` and `__TIME__` are errors, but an option or a pragma can silence those. They then give this moment.
_FIXED = {"LC_ALL": "C", "SOURCE_DATE_EPOCH": "0"}


class Environment(NamedTuple):
    variables: dict[str, str]
    keyed: dict[str, str]
    """Those that may affect the output."""

    @property
    def may_add_options(self) -> bool:
        """Whether it has a variable that the compiler itself may read. Only a wrapper reads those of Nix."""
        return not all(name.startswith("NIX_") for name in self.keyed)

    @property
    def keyed_for_generators(self) -> dict[str, str]:
        """A generator may run any program, so for it the search paths count too."""
        return self.keyed | {name: self.variables.get(name, "") for name in ("PATH", "LD_LIBRARY_PATH")}


def compiler_environment(host: Mapping[str, str], listed: Collection[str]) -> Environment:
    passed = {
        name: value
        for name, value in sorted(host.items())
        if name in _UNKEYED or name in listed or name.startswith("NIX_")
    }
    keyed = {name: value for name, value in passed.items() if name not in _UNKEYED}
    return Environment(_FIXED | passed, keyed)
