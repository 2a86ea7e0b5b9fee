"""The problem fields of a solver that is imported from MIOpen, and a key's values for them.

Every solver has the columns of a perf DB's key. Dash keys say more. A solver gets fields for that only where its rows
need them, so that callers do not have to pass what never decides anything.
"""

from collections.abc import Collection, Sequence
from typing import cast

from kbake.libraries.miopen.importer.problem_key import CONFIG_COLUMNS, TEXT_COLUMNS, ProblemKey
from kbake.model.expression import Value
from kbake.model.solver import Pattern

_SIZES = ("out_h", "out_w", "out_d")
_LAYOUTS = ("fil_layout", "out_layout")
_STRIDES = ("in_strides", "fil_strides", "out_strides")
_TYPES = dict.fromkeys((*TEXT_COLUMNS, *_LAYOUTS, *_STRIDES), "str")
_PACKED = "packed"


class Fields:
    def __init__(self, names: Collection[str]) -> None:
        """Has the columns of a perf DB's key, and those of `names` that a dash key gives a value for."""
        self.extra = [name for name in (*_SIZES, *_LAYOUTS, *_STRIDES) if name in names]
        self._absent_strides = [name for name in _STRIDES if name not in names]

    @property
    def types(self) -> dict[str, str]:
        return {name: _TYPES.get(name, "int") for name in (*CONFIG_COLUMNS, *self.extra)}

    def can_hold_strides(self, key: ProblemKey) -> bool:
        return not key.is_dash_key or not any(getattr(key, name) for name in self._absent_strides)

    def pattern(self, key: ProblemKey) -> Pattern:
        if not self.extra or not key.is_dash_key:
            return self.perf_pattern(key)
        return (*_perf_values(key), *(_cell(getattr(key, name)) for name in self.extra))

    def perf_pattern(self, key: ProblemKey) -> Pattern:
        """The pattern of the `x` key that covers this one: each extra field is empty, which means any."""
        return _perf_values(key) + (None,) * len(self.extra)


def needed_fields(keys_by_device: Collection[Sequence[ProblemKey]]) -> list[str]:
    """The extra fields without which two of a device's keys would become one, or a tensor would pass for packed."""
    needed: set[str] = set()
    for keys in keys_by_device:
        first: dict[Pattern, ProblemKey] = {}
        for key in keys:
            if not key.is_dash_key:
                continue
            if key.in_strides or key.fil_strides or key.out_strides:
                needed.update(_STRIDES)
            other = first.setdefault(_perf_values(key), key)
            for group in (_SIZES, _LAYOUTS) if other is not key else ():
                if any(getattr(key, name) != getattr(other, name) for name in group):
                    needed.update(group)
    return Fields(needed).extra


def _perf_values(key: ProblemKey) -> Pattern:
    """A compute type stands in the place of the data type."""
    if key.compute_type:
        key = key._replace(data_type=key.compute_type)
    return cast(Pattern, key[: len(CONFIG_COLUMNS)])


def _cell(value: Value | tuple[int, ...]) -> Value:
    return ("x".join(map(str, value)) or _PACKED) if isinstance(value, tuple) else value
