"""Binds a declaration to a function's parameters, as Triton's JIT binds the arguments of a call."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import triton

from kbake.backends.triton.messages import Kernel
from kbake.backends.triton.spellings import ParameterType, parse_option, parse_type, parse_value
from kbake.model.errors import KbakeError, brief, suggest


class Binding(NamedTuple):
    passed: dict[str, ParameterType]
    """The parameters that are passed at launch, in the function's order."""
    constants: dict[str, object]

    def source(self, function: Any) -> Any:
        signature, promises = {}, {}
        for number, name in enumerate(function.arg_names):
            signature[name], divisor = self.passed.get(name, ("constexpr", None))
            if divisor:
                promises[number,] = [["tt.divisibility", divisor]]
        return triton.compiler.ASTSource(function, signature, self.constants, promises)


def bind(function: Any, kernel: Kernel, supplied: Collection[str]) -> Binding:
    """`supplied` are the parameters that a call would get from the function's autotuner or heuristics."""
    names = function.arg_names
    for key, given in (("signature", kernel.signature), ("defines", kernel.defines)):
        for name in given:
            if name not in names:
                raise KbakeError(f"`{key}` has {brief(name)}, which {kernel.entry} does not; {suggest(name, names)}")
    options = dict(map(parse_option, kernel.options))
    binding = Binding({}, {})
    for parameter in function.params:
        name = parameter.name
        if name in kernel.signature:
            binding.passed[name] = _passed_type(parameter, parse_type(kernel.signature[name]))
        else:
            binding.constants[name] = _constant(parameter, kernel, options, name in supplied)
    return binding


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
    return ParameterType(
        spelt, None if is_plain or spelt.startswith(("fp", "bf")) or spelt == "u1" else declared.divisor
    )


def _constant(parameter: Any, kernel: Kernel, options: Mapping[str, object], is_supplied: bool) -> object:
    name = parameter.name
    text = kernel.defines.get(name, kernel.package_defines.get(name) if parameter.is_constexpr else None)
    if text is not None:
        value = _value(name, text)
        if name in options and options[name] != value:
            raise KbakeError(f"{name} is both a define and an option, with two values; give it one")
    elif name in options:  # in a call, one keyword is both
        value = options[name]
    elif is_supplied:
        raise KbakeError(
            f"a call takes {name} from @triton.autotune or @triton.heuristics; give it a value in `defines`"
        )
    elif parameter.has_default and (parameter.is_constexpr or _is_compiled_in(parameter.default)):
        value = parameter.default
    else:
        remedy = "a value in `defines`" if parameter.is_constexpr else "a type in `signature`"
        raise KbakeError(f"the parameter {name} of {kernel.entry} is not declared; give it {remedy}")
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


def _value(name: str, text: str) -> object:
    if not text.startswith("tl."):
        return parse_value(text)
    types = {f"tl.{name}": each for name, each in vars(triton.language).items() if type(each) is triton.language.dtype}
    if text not in types:
        raise KbakeError(f"the define {name} is {brief(text)}, which is no type of Triton's; {suggest(text, types)}")
    return types[text]
