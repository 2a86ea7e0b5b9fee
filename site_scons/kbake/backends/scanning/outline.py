"""First declarations for the kernels of a source in CUDA, HIP or OpenCL C.

The compiler tells which kernels there are, and often their types. The text tells the parameters' names, and the
templates that nothing instantiates.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from math import prod

from kbake.backends.scanning.functions import Function, functions, split_list
from kbake.model.object_info import Argument, EntryInfo
from kbake.model.outline import Outline, Source, free_name, grid_comments, is_size
from kbake.model.symbols import kernel_name, signature

_TRIAL = "kbake_trial"
_TRIAL_KERNEL = f"""#ifdef __OPENCL_C_VERSION__
kernel
#else
extern "C" __attribute__((global))
#endif
void {_TRIAL}() {{}}
"""
_QUALIFIERS = re.compile(
    r"\b(const|volatile|(__)?restrict(__)?|(__)?(global|constant|private)|__grid_constant__)\b|std::"
)
_INTEGER = re.compile(r"((un)?signed|u?char|u?short|u?int|u?long|u?int[0-9]+_t|s?size_t|ptrdiff_t|\s)+")
_ELEMENTS = {
    "float": "f32", "double": "f64", "int": "i32", "int32_t": "i32", "unsigned": "u32", "unsigned int": "u32",
    "uint32_t": "u32", "long": "i64", "long long": "i64", "int64_t": "i64", "short": "i16", "int16_t": "i16",
    **dict.fromkeys(("half", "__half", "_Float16"), "f16"),
    **dict.fromkeys(("__nv_bfloat16", "__hip_bfloat16", "hip_bfloat16", "__bf16"), "bf16"),
}  # fmt: skip
_GUESSED_NUMBER = 32


def outline(source: Source) -> Iterator[Outline]:
    written = [each for each in functions(source.text) if each.is_kernel]
    compiled = source.compile(_TRIAL_KERNEL)
    entries = {symbol: entry for symbol, entry in (compiled or {}).items() if symbol != _TRIAL}
    names = [kernel_name(symbol) for symbol in entries]
    for (symbol, entry), name in zip(entries.items(), names, strict=True):
        alike = [
            each for each in written if _bare(each.name) == _bare(name) and len(each.parameters) == len(entry.args)
        ]
        types = split_list(signature(symbol).removeprefix("void ").removeprefix(name)[1:-1])
        alike.sort(key=lambda each: -sum(map(_is_of_type, each.parameters, types)))  # of overloads, the closest
        spelt = name if names.count(name) == 1 else signature(symbol).removeprefix("void ")
        yield _outline(spelt, alike[0].parameters if alike else ("",) * len(entry.args), types, entry, {})
    for function in {each.name: each for each in written}.values():
        if (function.template or compiled is None) and _bare(function.name) not in map(_bare, names):
            yield _from_text(function)


def _is_of_type(parameter: str, type: str) -> bool:
    return set(re.findall(r"\w+|\*", type)) <= set(re.findall(r"\w+|\*", parameter))


def _bare(name: str) -> str:
    return name.partition("<")[0].rpartition(":")[2]


def _from_text(function: Function) -> Outline:
    """A template's types become `float`, and its numbers parameters of the solver."""
    arguments, params, parameters = list[str](), dict[str, object](), function.parameters
    for number, each in enumerate(function.template):
        declared, _, default = map(str.strip, each.partition("="))
        name, is_type = re.findall(r"\w+", declared)[-1], re.match(r"(typename|class)\b", declared)
        if is_type:
            parameters = tuple(
                re.sub(rf"\b{name}\b", default if default in _ELEMENTS else "float", text) for text in parameters
            )
        if default and not default.isdecimal():
            # A default may name earlier parameters, so it is left to the compiler where it can be.
            if len(arguments) < number or all("=" in later for later in function.template[number:]):
                continue
            arguments.append(default)
        elif len(arguments) < number:
            continue
        elif is_type:
            arguments.append("float")
        elif (
            not _INTEGER.fullmatch(kind := _QUALIFIERS.sub("", declared.removesuffix(name)).strip()) and kind != "bool"
        ):
            arguments.append(f"static_cast<{kind}>(0)")
        else:
            params[name := free_name(name)] = int(default) if default else _GUESSED_NUMBER * (kind != "bool")
            arguments.append(f"${{{name}}}")
    if not function.template:
        return _outline(function.name, parameters, (), None, params)
    made = _outline(f"{function.name}<{', '.join(arguments)}>", parameters, (), None, params)
    return made._replace(comments=("To do: the template's arguments in `entry` are guesses.", *made.comments))


def _outline(
    entry: str, parameters: Sequence[str], types: Sequence[str], info: EntryInfo | None, params: Mapping[str, object]
) -> Outline:
    problem, arguments, args = dict[str, object](), list[object](), list[str | int]()
    for number, text in enumerate(parameters):
        parts = re.fullmatch(r"(.*[\s*&])(\w+)\s*(\[.*\])?", _QUALIFIERS.sub("", text.partition("=")[0]).strip())
        name = free_name(parts[2] if parts else f"argument_{number}", [*map(str, args), *params])
        spelt = types[number] if len(types) == len(parameters) else parts[1] + "*" * bool(parts[3]) if parts else text
        if re.search(r"\b(__)?local\b", text):
            args.append(0)
            continue
        stated = _type(" ".join(_QUALIFIERS.sub("", spelt).split()), info.args[number] if info else None)
        args.append(name)
        if stated == "int" and is_size(name):
            problem[name] = "int"
        else:
            arguments.append(name if stated == "pointer" else {name: stated})
    block = min(info.max_threads or 256, 256) if info else 256
    kernel: dict[str, object] = {"entry": entry, "args": args}
    comments = grid_comments(list(problem), prod(info.block) if info and info.block else block)
    comments += () if info and info.block else (f"block: [{block}]",)
    if unknown := [name for each in arguments if isinstance(each, dict) for name in each if each[name] == "bytes"]:
        comments += (f"To do: `launch` takes bytes for {', '.join(unknown)}. Give a number's type in `arguments`.",)
    if args.count(0) > 1:
        arguments, comments = [], ("kbake cannot launch a kernel with several __local pointers.",)
        del kernel["args"]
    elif 0 in args:
        comments += ("shared_bytes: 1024  # the size of the __local array",)
    lists = {name: [value] for name, value in params.items()}
    solver = {"problem": problem, "params": lists, "default": params, "arguments": arguments}
    return Outline(_bare(entry.replace("(anonymous namespace)", "").partition("(")[0]), solver, kernel, comments)


def _type(spelt: str, slot: Argument | None) -> str:
    """The type for `arguments`. Any that is not known is `bytes`, which suits every size."""
    if "*" in spelt:
        element = _ELEMENTS.get(spelt.removesuffix("*").strip())
        return f"*{element}" if element else "pointer"
    if slot and slot.type:
        return "int" if "signed" in slot.type else slot.type
    if _INTEGER.fullmatch(spelt) or spelt == "bool":
        return "unsigned" if spelt == "bool" else "int"
    return {"f": "float", "b": "bfloat"}.get(_ELEMENTS.get(spelt, " ")[0], "bytes")
