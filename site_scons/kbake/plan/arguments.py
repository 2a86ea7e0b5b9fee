"""Checks each kernel's `args` against the objects that were built for it."""

from collections.abc import Iterator, Sequence

from kbake.model.arguments import (
    ADDED_BY_COMPILER,
    INTEGER_TYPES,
    SIZES,
    PairedArg,
    by_parameter,
    divisor_fault,
    pair_args,
    size_fault,
)
from kbake.model.errors import Mistakes, brief
from kbake.model.expression import ExpressionError, Scope, Unknown
from kbake.model.object_info import EntryInfo, ObjectInfo
from kbake.model.quantity import counted
from kbake.plan.findings import SymbolOf
from kbake.plan.plan import Plan


def check_args(plan: Plan, infos: Sequence[ObjectInfo], symbol_of: SymbolOf) -> None:
    """Raises every mistake together. `infos` are by job. A mistake names the first target that shows it."""
    kernels = plan.solver.kernels
    if all(kernel.args is None for kernel in kernels):
        return
    checked: set[object] = set()
    first_jobs: dict[tuple[int, str], int] = {}
    for (number, _), (job, name) in plan.variants.items():
        entry = infos[job].entry(symbol_of(job, name))
        if kernels[number].args is not None and (layout := (number, entry and entry.args)) not in checked:
            checked.add(layout)
            for fault in _faults(plan, number, entry):
                first_jobs.setdefault((number, fault), job)
    messages = [f"{plan.args_places[n]}: {fault} (in {plan.job_name(job)})" for (n, fault), job in first_jobs.items()]
    Mistakes(*messages).check()


def _faults(plan: Plan, number: int, entry: EntryInfo | None) -> Iterator[str]:
    solver, args = plan.solver, plan.solver.kernels[number].args or ()
    if entry is None:
        yield "the object has several entry points; say with `entry` which one takes these"
        return
    slots, groups = [slot for slot in entry.args if slot.type not in ADDED_BY_COMPILER], by_parameter(args)
    sizes = [str(slot.size) for slot in slots]
    if len(groups) != len(sizes):
        listed = f", of {', '.join(sizes)} bytes; give an item for each" if sizes else "; remove the items"
        yield f"found {counted(len(groups), 'item')}, and the object lists {counted(len(sizes), 'argument')}{listed}"
        return
    if entry.global_scratch and not solver.kernels[number].grid:
        yield "the kernel needs scratch memory for each block; declare its `grid`"
    wrong_sizes = [
        f"argument {position} is a structure of {member.struct_size} bytes, and the kernel takes {slot.size}; "
        "list each member with its type, and any padding that C would not add"
        for position, ((first, *_), slot) in enumerate(zip(groups, slots, strict=True), 1)
        if (member := first.member) and member.struct_size != slot.size
    ]
    yield from wrong_sizes
    for position, (group, slot) in enumerate(zip(groups, slots, strict=True), 1):
        # AMD's clang passes a structure of one pointer as that pointer.
        if slot.type == "pointer" and (member := group[0].member) and member.type != "pointer":
            yield f"argument {position} is a structure of numbers, and the kernel takes a pointer; check the order"
    scope = Scope(solver.lets, plan.arch.values)
    for paired in () if wrong_sizes else pair_args(args, entry.args, solver.arguments):
        stated = solver.arguments[paired.declared.text] if paired.declared.source == "caller" else ""
        if fault := _type_fault(paired, stated) or _value_fault(paired, scope):
            yield f"argument {paired.number + 1}, {brief(paired.declared.text)}, {fault}"


def _type_fault(paired: PairedArg, stated: str) -> str | None:
    (_, source, text, *_), size, type = paired.declared, paired.slot.size, paired.type
    if source == "workspace" and type != "pointer":
        return f"is a pointer, and the kernel takes a value of the type {type} there; check the order"
    if source == "expression" and type not in (*INTEGER_TYPES, "pointer"):
        if paired.declared.member:
            return f"is an expression, which cannot give a member of the type {type}; pass it in `arguments`"
        return f"is an integer, and the kernel takes a value of the type {type} there; pass it in `arguments`"
    if stated not in ("", "bytes", type) and not (stated in INTEGER_TYPES and type in INTEGER_TYPES):
        return f"is declared as {stated}, and the kernel takes a value of the type {type} there; check the order"
    if size in (allowed := SIZES.get(type, (size,))):
        return None
    remedy = "check the order"
    if source == "caller" and not stated:
        remedy += f", or give its type in `arguments`, as `{text}: int`, `{text}: float` or `{text}: bytes`"
    return f"has {size} bytes in the object, and the type {type} has {' or '.join(map(str, allowed))}; {remedy}"


def _value_fault(paired: PairedArg, scope: Scope) -> str | None:
    """Only a value that is the same for every problem and config is judged here. Selection judges the others."""
    if not (expression := paired.declared.expression):
        return None
    try:
        value = expression.value(scope)
    except ExpressionError as error:
        return f"fails: {error}"
    if paired.type == "pointer" and value != 0:
        return "is an integer, and the kernel takes a pointer there; check the order, or write 0 for a null pointer"
    if isinstance(value, Unknown):
        return None
    if not isinstance(value, int):
        return f"is {brief(value)}; give an integer"
    fault = size_fault(value, paired.type, paired.slot.size) or divisor_fault(value, paired.slot.divisor)
    return fault and f"{fault}; change the value or the kernel"
