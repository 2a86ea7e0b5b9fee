"""Keys that differ from run to run, because they hold a number that MIOpen has not set. No kernel DB can serve them."""

from collections.abc import Collection, Iterable

from kbake.libraries.miopen.problem import KernelKey


def steady_part(
    first: Collection[KernelKey], second: Collection[KernelKey]
) -> tuple[tuple[KernelKey, ...], tuple[str, ...]]:
    """The keys that two runs share, and the names of the options in which their other keys differ."""
    shared = set(first).intersection(second)
    ours, theirs = ({word for key in run if key not in shared for word in key.args.split()} for run in (first, second))
    names = {_name(word) for word in ours ^ theirs} or {key.name for key in {*first, *second} - shared}
    return tuple(key for key in first if key in shared), tuple(sorted(names))


def holds_any(key: KernelKey, names: Iterable[str]) -> bool:
    return not set(map(_name, key.args.split())).isdisjoint(names)


def _name(option: str) -> str:
    return option.removeprefix("-D").partition("=")[0]
