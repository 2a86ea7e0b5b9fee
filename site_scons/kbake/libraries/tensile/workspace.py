"""The scratch memory that the solutions of Tensile and hipBLASLt need, as an expression for `workspace`."""

from collections.abc import Iterator, Sequence

from kbake.libraries.tensile.logic import Instance, Logic

_PER_ELEMENT = "_WorkspaceSizePerElemC"
_TYPE_BYTES = {"0": 4, "1": 8, "2": 8, "3": 16, "4": 2, "5": 4, "6": 4, "7": 2, "8": 1, "10": 4}
"""The size of an element, by Tensile's code for a data type."""

_SPLIT = "instance.GlobalSplitU"
_IS_WHOLE = f"{_SPLIT} in ['', -1, 0, 1]"
_TILES = "ceil_div(m, instance.MacroTile0) * ceil_div(n, instance.MacroTile1)"
_SINGLE_KERNEL = "MultipleBufferSingleKernel"


def workspace_of(logics: Sequence[Logic]) -> str:
    """The expression for the workspace's size. It is empty where no solution needs any."""
    of_tensile = [logic for logic in logics if not logic.is_hipblaslt]
    of_hipblaslt = [logic for logic in logics if logic.is_hipblaslt]
    tensile, hipblaslt = _tensile(of_tensile), _hipblaslt(of_hipblaslt)
    if of_tensile and hipblaslt and _have(of_hipblaslt, "GlobalReadVectorWidthA"):
        return f"({tensile or 0}) if instance.GlobalReadVectorWidthA == '' else ({hipblaslt})"
    return f"max({tensile}, {hipblaslt})" if tensile and hipblaslt else tensile or hipblaslt


def unknown_workspaces(instances: Sequence[Instance]) -> Iterator[str]:
    """What the expression cannot cover, because the library works it out from the GPU or from other files."""
    if any(each.number("StreamK") > 0 for each in instances):
        yield "does not hold for the solutions that use Stream-K; add their partial tiles"
    if any(each.number("GlobalSplitU") < 0 for each in instances):
        yield "is 0 for the solutions whose GlobalSplitU is -1; add that of the split which you choose"


def _tensile(logics: Sequence[Logic]) -> str:
    """Tensile stores the bytes for each element of the result, with the split already multiplied in."""
    if not any(instance.number(_PER_ELEMENT) > 0 for logic in logics for instance in logic.instances):
        return ""
    return f"0 if instance.{_PER_ELEMENT} == '' else instance.{_PER_ELEMENT} * m * n * batch"


def _hipblaslt(logics: Sequence[Logic]) -> str:
    """Each part of a split K writes a whole result, in the type that is computed in.

    hipBLASLt works out the size of an element anew when it loads a file, and many files hold an outdated one.
    """
    if not _have(logics, "GlobalSplitU"):
        return ""
    logic, instances = logics[0], [instance for logic in logics for instance in logic.instances]
    stored = max(instance.number(_PER_ELEMENT) for instance in instances)
    element = _TYPE_BYTES.get(logic.setting("ComputeDataType"), stored or 4)
    whole, split = [], [f"{element} * {_SPLIT} * m * n * batch"]
    if logic.is_set("Gradient") and logic.is_set("UseBias"):  # the sums for the gradient of the bias
        if length := {"a": "m", "b": "n"}.get(logic.setting("BiasSrc")):
            split.append(f"{element} * {_SPLIT} * {length}")
        else:
            whole.append(f"{element} * m * n * batch")
    if logic.is_set("OutputAmaxD") and _have(logics, "MacroTile0", "MacroTile1"):  # a maximum for each tile
        maxima = f"{_TYPE_BYTES.get(logic.setting('DataTypeAmaxD'), element)} * {_TILES} * batch"
        whole.append(maxima)
        split.append(maxima)
    if any(instance.cells.get("GlobalSplitUAlgorithm") == _SINGLE_KERNEL for instance in instances) and _have(
        logics, "MacroTile0", "MacroTile1", "NumThreads", "WavefrontSize"
    ):
        counters = f"4 * {_TILES} * (instance.NumThreads // instance.WavefrontSize)"  # one for each wave of a tile
        split.append(f"({counters} if instance.GlobalSplitUAlgorithm == '{_SINGLE_KERNEL}' else 0)")
    return f"{' + '.join(whole) or 0} if {_IS_WHOLE} else {' + '.join(split)}"


def _have(logics: Sequence[Logic], *columns: str) -> bool:
    """Whether the instance table will have these columns, so that an expression may name them."""
    return all(any(column in each.cells for logic in logics for each in logic.instances) for column in columns)
