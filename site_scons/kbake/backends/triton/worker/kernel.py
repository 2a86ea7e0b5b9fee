"""Compiles one function with Triton, after checking the declaration against it."""

import dataclasses
import linecache
import traceback
from collections.abc import Collection, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import triton
from triton.compiler.errors import CompilationError
from triton.runtime.jit import JITFunction, KernelInterface

from kbake.backends.triton.messages import Kernel
from kbake.backends.triton.spellings import parse_option, parse_type, parse_value
from kbake.model.errors import KbakeError, brief, suggest

# Each of these options serves one vendor, and is left out for the other, so that one declaration can serve both.
_ONE_VENDOR = ("maxnreg", "ptx_version", "enable_reflect_ftz", "waves_per_eu", "matrix_instr_nonkdim", "kpack")


class Binary(NamedTuple):
    code: bytes
    threads: int
    shared_bytes: int
    parameters: tuple[str, ...]


def compile_kernel(module: ModuleType, kernel: Kernel) -> Binary:
    function = _find_function(module, kernel.entry)
    function.repr = lambda _: kernel.entry  # the symbol, which a decorator or an alias would otherwise decide
    target = triton.runtime.driver.active.get_current_target()
    options = _options(kernel.options, target)
    options.setdefault("debug", bool(function.debug or triton.knobs.runtime.debug))
    compiled = triton.compile(_specialised(function, kernel), target=target, options=options)
    metadata = compiled.metadata
    _refuse_special_launch(metadata)
    parameters = tuple(each.name for each in function.params if each.name in kernel.signature)
    return Binary(compiled.kernel, metadata.num_warps * target.warp_size, metadata.shared, parameters)


def records_positions(module: ModuleType) -> bool:
    """Whether the module, or one that it imports, has switched assertions or line information on."""
    knobs = triton.knobs
    if knobs.runtime.debug or getattr(knobs.nvidia, "ptxas_options", "") or not knobs.compilation.disable_line_info:
        return True
    if getattr(knobs.compilation, "instrumentation_mode", "") or knobs.compilation.enable_asan:
        return True
    return any(function.debug for function in _functions(module).values())


def _functions(module: ModuleType) -> dict[str, Any]:
    return {name: inner for name, value in vars(module).items() if (inner := _jit_function(value)) is not None}


def _find_function(module: ModuleType, entry: str) -> Any:
    if entry not in (functions := _functions(module)):
        raise KbakeError(f"the source has no @triton.jit function {brief(entry)}; {suggest(entry, functions)}")
    return functions[entry]


def _jit_function(value: Any) -> Any:
    """What lies beneath @triton.autotune and @triton.heuristics, whose work the solver's defines and tuning do."""
    while isinstance(value, KernelInterface) and not isinstance(value, JITFunction):
        value = getattr(value, "fn", None)
    return value if isinstance(value, JITFunction) else None


def _specialised(function: Any, kernel: Kernel) -> Any:
    names = [parameter.name for parameter in function.params]
    for key, given in (("signature", kernel.signature), ("defines", kernel.defines)):
        for name in given:
            if name not in names:
                raise KbakeError(f"`{key}` has {brief(name)}, which {kernel.entry} does not; {suggest(name, names)}")
    signature, constants, promises = {}, {}, {}
    for number, parameter in enumerate(function.params):
        name = parameter.name
        if name in kernel.signature:
            if parameter.is_constexpr:
                raise KbakeError(f"{name} is a tl.constexpr; move it from `signature` to `defines`, with its value")
            signature[name], divisor = parse_type(kernel.signature[name])
            if divisor:
                promises[number,] = [["tt.divisibility", divisor]]
        else:
            signature[name], constants[name] = "constexpr", _constant(parameter, kernel)
    return triton.compiler.ASTSource(function, signature, constants, promises)


def _constant(parameter: Any, kernel: Kernel) -> object:
    name = parameter.name
    text = kernel.defines.get(name, kernel.package_defines.get(name) if parameter.is_constexpr else None)
    if text is None:
        if parameter.is_constexpr and parameter.has_default:
            return parameter.default
        remedy = "a value in `defines`" if parameter.is_constexpr else "a type in `signature`"
        raise KbakeError(f"the parameter {name} of {kernel.entry} is not declared; give it {remedy}")
    if not text.startswith("tl."):
        return parse_value(text)
    types = {f"tl.{name}": each for name, each in vars(triton.language).items() if type(each) is triton.language.dtype}
    if text not in types:
        raise KbakeError(f"the define {name} is {brief(text)}, which is no type of Triton's; {suggest(text, types)}")
    return types[text]


def _options(texts: Sequence[str], target: Any) -> dict[str, object]:
    """Triton itself would pass over a misspelt name, and take the text "no" for true."""
    defaults = triton.compiler.make_backend(target).parse_options({})
    known = [field.name for field in dataclasses.fields(defaults)]
    options = {}
    for name, value in map(parse_option, texts):
        if name in known:
            if isinstance(getattr(defaults, name), int) and not isinstance(value, int):
                raise KbakeError(f"the option {name} is {brief(value)}; give an integer, or true or false")
            options[name] = value
        elif name not in _ONE_VENDOR:
            raise KbakeError(f"Triton has no option {brief(name)} for this arch; {suggest(name, known)}")
    return options


def _refuse_special_launch(metadata: Any) -> None:
    """Whoever launches from an archive passes null for both scratch pointers, and uses the plain launch call."""
    for name, remedy in (
        ("global_scratch_size", "make no tensor descriptor inside the kernel"),
        ("profile_scratch_size", "build it without instrumentation"),
    ):
        if size := getattr(metadata, name, 0):
            raise KbakeError(
                f"the kernel needs {size:,} bytes of scratch memory for each workgroup (Triton's {name}), "
                f"which an archive cannot ask its caller for; {remedy}"
            )
    for name, plain in (("num_ctas", 1), ("launch_cooperative_grid", False), ("launch_pdl", False)):
        if getattr(metadata, name, plain) != plain:
            raise KbakeError(f"the option {name} needs a special launch, which an archive cannot describe; remove it")


def explain(error: BaseException, own_files: Collection[str]) -> str:
    """The places in the project's files that led to an error, and then its words."""
    *_, cause = chain = list(_causes(error))
    places = [place for each in chain for place in _places(each, own_files)]
    if isinstance(cause, CompilationError):
        words = cause.error_message or type(cause).__name__
    else:
        words = f"{type(cause).__name__}: {cause.msg if isinstance(cause, SyntaxError) else cause}"
    return "\n".join([*dict.fromkeys(places), f"error: {words}"])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _places(error: BaseException, own_files: Collection[str]) -> Iterator[str]:
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno or 0))
    if isinstance(error, CompilationError) and error.src and hasattr(error.node, "lineno"):
        frames += [(file, start + error.node.lineno) for file in own_files for start in _starts_of(error.src, file)]
    for file, line in frames:
        if file in own_files:
            yield f"{file}:{line}: {linecache.getline(file, line).strip()}"


def _starts_of(function_text: str, file: str) -> list[int]:
    """Triton's errors name no file. They hold the text of a function, and count lines from its start."""
    wanted = [line.strip() for line in function_text.rstrip().split("\n")]
    lines = [line.strip() for line in linecache.getlines(file)]
    return [n for n, line in enumerate(lines) if line == wanted[0] and lines[n : n + len(wanted)] == wanted]
