"""Binds a declaration to a function's parameters, as Triton's JIT binds the arguments of a call."""

from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import triton

from kbake.backends.triton.messages import Kernel
from kbake.backends.triton.spellings import ParameterType, parse_option, parse_type, parse_value
from kbake.model.errors import KbakeError, Mistakes, brief, suggest

Path = tuple[int, ...]
"""A parameter's number, and then that of an item in each tuple on the way."""


class Binding(NamedTuple):
    names: list[str]
    passed: dict[Path, ParameterType]
    """What is passed at launch, in the function's order."""
    constants: dict[Path, object]

    def name(self, path: Path) -> str:
        return "_".join([self.names[path[0]], *map(str, path[1:])])

    def source(self, function: Any) -> Any:
        def spelt(path: Path) -> object:
            if path in self.passed or path in self.constants:
                return self.passed[path].name if path in self.passed else "constexpr"
            inner = {each[: len(path) + 1] for each in (*self.passed, *self.constants) if each[: len(path)] == path}
            return tuple(map(spelt, sorted(inner)))

        promises = {
            path: [["tt.divisibility", each.divisor]] * bool(each.divisor) + [["tt.pointer_range", 32]] * each.is_small
            for path, each in self.passed.items()
        }
        function.create_binder()  # which chooses between Triton's front end and Gluon's
        signature = {name: spelt((number,)) for number, name in enumerate(self.names)}
        return function.ASTSource(function, signature, self.constants, promises)


def bind(function: Any, kernel: Kernel, module: ModuleType, supplied: Collection[str]) -> Binding:
    """`supplied` are the parameters that a call would get from the function's autotuner or heuristics."""
    names, mistakes = function.arg_names, Mistakes()
    types: dict[str, dict[Path, str]] = {}
    for key, text in kernel.signature.items():
        name, *numbers = key.split(".")
        types.setdefault(name, {})[tuple(map(int, numbers))] = text
    for key, given in (("signature", types), ("defines", kernel.defines)):
        for name in given:
            if name not in names:
                mistakes.add(f"`{key}` has {brief(name)}, which {kernel.entry} does not; {suggest(name, names)}")
    options = dict(map(parse_option, kernel.options))
    binding, undeclared = Binding(names, {}, {}), list[Any]()
    for number, parameter in enumerate(function.params):
        with mistakes.at():
            for inner, text in types.get(parameter.name, {}).items():
                if inner and type(value := parse_value(text)) is int:
                    binding.constants[number, *inner] = value
                else:
                    binding.passed[number, *inner] = _passed_type(parameter, parse_type(text))
            if parameter.name not in types:
                try:
                    binding.constants[number,] = _constant(parameter, kernel, options, module, supplied)
                except _Undeclared:
                    undeclared.append(parameter)
    for is_constexpr, remedy in ((False, "a type in `signature`"), (True, "a value in `defines`")):
        if lacking := [each.name for each in undeclared if each.is_constexpr == is_constexpr]:
            subject, verb, them = ("parameters", "are", "each") if lacking[1:] else ("parameter", "is", "it")
            mistakes.add(
                f"the {subject} {', '.join(lacking)} of {kernel.entry} {verb} not declared; give {them} {remedy}"
            )
    mistakes.check()
    return binding


class _Undeclared(Exception):
    """A parameter has neither a type nor a value. A real kernel has dozens, so they share one message."""


def _passed_type(parameter: Any, declared: ParameterType) -> ParameterType:
    """What the function says of a parameter comes before what the declaration says."""
    if parameter.is_constexpr:
        raise KbakeError(f"{parameter.name} is a tl.constexpr; move it from `signature` to `defines`, with its value")
    spelt = parameter.annotation_type or declared.name
    if spelt.startswith("*") != declared.name.startswith("*"):
        raise KbakeError(f"the function declares {parameter.name} as {spelt}, not {declared.name}; correct `signature`")
    if parameter.is_const and spelt.startswith("*") and not (parameter.annotation_type or spelt.startswith("*k")):
        spelt = f"*k{spelt[1:]}"
    is_plain = parameter.do_not_specialize or parameter.do_not_specialize_on_alignment
    divisor = None if is_plain or spelt.startswith(("fp", "bf")) or spelt == "u1" else declared.divisor
    is_amd = triton.runtime.driver.active.get_current_target().backend == "hip"
    uses_buffers = is_amd and triton.knobs.amd.use_buffer_ops and not parameter.do_not_specialize
    return ParameterType(spelt, divisor, declared.is_small and bool(uses_buffers))


def _constant(
    parameter: Any, kernel: Kernel, options: Mapping[str, object], module: ModuleType, supplied: Collection[str]
) -> object:
    name = parameter.name
    text = kernel.defines.get(name, kernel.package_defines.get(name) if parameter.is_constexpr else None)
    if text is not None:
        value = _value(name, text, module)
        if name in options and options[name] != value:
            raise KbakeError(f"{name} is both a define and an option, with two values; give it one")
    elif name in options:  # in a call, one keyword is both
        value = options[name]
    elif name in supplied:
        raise KbakeError(
            f"a call takes {name} from @triton.autotune or @triton.heuristics; give it a value in `defines`"
        )
    elif parameter.has_default and (parameter.is_constexpr or _is_compiled_in(parameter.default)):
        value = parameter.default
    else:
        raise _Undeclared
    if not parameter.is_constexpr and (
        parameter.annotation_type or (parameter.do_not_specialize and value is not None)
    ):
        reason = (
            f"declares {name} as {parameter.annotation_type}"
            if parameter.annotation_type
            else f"has {name} in do_not_specialize"
        )
        raise KbakeError(
            f"the function {reason}, so it is passed at launch; declare it in `signature`, not in `defines`"
        )
    return value


def _is_compiled_in(value: object) -> bool:
    """Whether the JIT makes a constant of the value, even for a parameter that is no tl.constexpr."""
    return value is None or (type(value) is int and value == 1) or isinstance(value, triton.language.constexpr)


def _value(name: str, text: str, module: ModuleType) -> object:
    """`@gelu` is a value that the source has or imports, and `tl.exp` a type or a function of Triton's."""
    if text.startswith("@") and text[1:].replace(".", "_").isidentifier():
        found: object = module
        for part in text[1:].split("."):
            found = getattr(found, part, None)
        if found is None:
            functions = [f"@{key}" for key, each in vars(module).items() if isinstance(each, triton.JITFunction)]
            raise KbakeError(f"the define {name} is {brief(text)}, which is no function; {suggest(text, functions)}")
        return found
    if not text.startswith("tl."):
        return parse_value(text)
    known = {
        prefix + key: each
        for prefix, names in (("tl.", triton.language), ("tl.math.", triton.language.math))
        for key, each in vars(names).items()
        if type(each) is triton.language.dtype or (callable(each) and not isinstance(each, type))
    }
    if text not in known:
        raise KbakeError(f"the define {name} is {brief(text)}, which is no type of Triton's; {suggest(text, known)}")
    return known[text]
