"""What each operator and function of an expression computes. A wrong operand is a TypeError or an ArithmeticError."""

import operator
from collections.abc import Callable, Sequence

from kbake.model.errors import brief
from kbake.model.syntax import INT_RANGE, Datum

MAX_TEXT = 65_536

COMPARISONS: dict[str, Callable[..., bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, items: item in items,
    "not in": lambda item, items: item not in items,
}
TESTS = frozenset([*COMPARISONS, "not", "is None", "startswith"])
"""The operators that give true or false."""


def compute(name: str, values: Sequence[Datum]) -> Datum:
    """Applies any operator but `and`, `or` and `if`, which do not evaluate all their operands."""
    if name in ("min", "max") and len(values) == 1 and isinstance(items := values[0], tuple) and items:
        values = items
    if name in ON_INTEGERS and name != "+":
        for value in values:
            if not isinstance(value, int):
                raise TypeError(f"{brief(value)} is not an integer")
    result = _ALL[name](*values)
    if type(result) is int and result not in INT_RANGE:
        raise OverflowError("the result does not fit in 64 bits")
    return result


def _shift(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    def checked(value: int, count: int) -> int:
        if not 0 <= count < 64:
            raise OverflowError(f"cannot shift by {count}; the count is 0 to 63")
        return function(value, count)

    return checked


def _add(left: Datum, right: Datum) -> Datum:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    if not (isinstance(left, str) and isinstance(right, str)):
        raise TypeError(f"cannot add {brief(left)} and {brief(right)}")
    if len(left) + len(right) > MAX_TEXT:
        raise OverflowError(f"the text is over {MAX_TEXT} characters")
    return left + right


def _text(value: Datum) -> str:
    """A boolean becomes 1 or 0, as it does in `${...}`."""
    if not isinstance(value, int | str):
        raise TypeError(f"{brief(value)} is neither an integer nor text")
    return value if isinstance(value, str) else str(int(value))


def _typed_text(value: Datum) -> Datum:
    """Text that differs for values of different types. Nothing inside the quotes is escaped."""
    if isinstance(value, tuple):
        raise TypeError(f"{brief(value)} is neither an integer nor text")
    return _add("'", f"{value}'") if isinstance(value, str) else str(value)


ON_INTEGERS: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "<<": _shift(operator.lshift),
    ">>": _shift(operator.rshift),
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "abs": abs,
    "ceil_div": lambda top, bottom: -(-top // bottom),
    "next_power_of_2": lambda value: 1 << max(value - 1, 0).bit_length(),
}
"""These check neither their operands' types nor their result's size."""

_ALL: dict[str, Callable[..., Datum]] = {
    **COMPARISONS,
    **ON_INTEGERS,
    "+": _add,
    "not": operator.not_,
    "list": lambda *items: items,
    "is None": lambda value: value is None,
    "startswith": str.startswith,
    "str": _text,
    "repr": _typed_text,
}
