"""Compiles one function with Triton, after checking the declaration against it."""

import dataclasses
import linecache
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import triton
from triton.compiler.errors import CompilationError
from triton.runtime.jit import JITFunction, KernelInterface

from kbake.backends.triton.messages import Kernel, Launch
from kbake.backends.triton.spellings import parse_option
from kbake.backends.triton.worker.binding import bind
from kbake.model.errors import KbakeError, brief, suggest

# Each of these options serves one vendor, and is left out for the other, so that one declaration can serve both.
_ONE_VENDOR = ("maxnreg", "ptx_version", "enable_reflect_ftz", "waves_per_eu", "matrix_instr_nonkdim", "kpack")
# A function may have a parameter of one of these names. A call's keyword then sets the option as well.
_ALSO_PARAMETERS = ("num_warps", "num_stages", "num_ctas", "enable_fp_fusion", *_ONE_VENDOR)


def compile_kernel(module: ModuleType, kernel: Kernel) -> tuple[bytes, Launch]:
    function = _find_function(module, kernel.entry)
    function.repr = lambda _: kernel.entry  # the symbol, which a decorator or an alias would otherwise decide
    target = triton.runtime.driver.active.get_current_target()
    binding = bind(function, kernel, module, _supplied(getattr(module, kernel.entry)))
    options = _options(kernel.options, {binding.name(path): each for path, each in binding.constants.items()}, target)
    options.setdefault("debug", bool(function.debug or triton.knobs.runtime.debug))
    compiled = triton.compile(binding.source(function), target=target, options=options)
    metadata = compiled.metadata
    _refuse_special_launch(metadata)
    return compiled.kernel, Launch(
        threads=metadata.num_warps * target.warp_size,
        shared_bytes=metadata.shared,
        tensor_memory=getattr(metadata, "tmem_size", 0) or 0,
        global_scratch=getattr(metadata, "global_scratch_size", 0) or 0,
        blocks_per_program=metadata.num_ctas if metadata.num_ctas > 1 else 0,
        cooperative=int(metadata.launch_cooperative_grid),
        signature={binding.name(path): str(each) for path, each in binding.passed.items()},
        files=(),
    )


def records_positions(module: ModuleType) -> bool:
    """Whether the module, or one that it imports, has switched assertions or line information on."""
    knobs = triton.knobs
    if knobs.runtime.debug or getattr(knobs.nvidia, "ptxas_options", "") or not knobs.compilation.disable_line_info:
        return True
    if getattr(knobs.compilation, "instrumentation_mode", "") or knobs.compilation.enable_asan:
        return True
    return any(function.debug for function in jit_functions(module).values())


def jit_functions(module: ModuleType) -> dict[str, Any]:
    return {name: inner for name, value in vars(module).items() if (inner := _jit_function(value)) is not None}


def _find_function(module: ModuleType, entry: str) -> Any:
    if entry not in (functions := jit_functions(module)):
        raise KbakeError(f"the source has no @triton.jit function {brief(entry)}; {suggest(entry, functions)}")
    return functions[entry]


def _jit_function(value: Any) -> Any:
    """What lies beneath @triton.autotune and @triton.heuristics, whose work the solver's defines and tuning do."""
    while isinstance(value, KernelInterface) and not isinstance(value, JITFunction):
        value = getattr(value, "fn", None)
    return value if isinstance(value, JITFunction) else None


def _supplied(value: Any) -> list[str]:
    """The parameters that the autotuners and heuristics above a function give values to."""
    names: list[str] = []
    while not isinstance(value, JITFunction):
        names += getattr(value, "values", ())
        names += [name for config in getattr(value, "configs", ()) for name in config.kwargs]
        value = value.fn
    return names


def _options(texts: Sequence[str], constants: Mapping[str, object], target: Any) -> dict[str, object]:
    """Triton itself would pass over a misspelt name, and take the text "no" for true."""
    defaults = triton.compiler.make_backend(target).parse_options({})
    known = [field.name for field in dataclasses.fields(defaults)]
    options = {name: value for name, value in constants.items() if name in known and name in _ALSO_PARAMETERS}
    for name, value in map(parse_option, texts):
        if name in known:
            if isinstance(getattr(defaults, name), int) and not isinstance(value, int):
                raise KbakeError(f"the option {name} is {brief(value)}; give an integer, or true or false")
            options[name] = bool(value) if isinstance(getattr(defaults, name), bool) else value
        elif name not in _ONE_VENDOR and name not in constants:
            raise KbakeError(f"Triton has no option {brief(name)} for this arch; {suggest(name, known)}")
    return options


def _refuse_special_launch(metadata: Any) -> None:
    if size := getattr(metadata, "profile_scratch_size", 0):
        raise KbakeError(
            f"the kernel needs {size:,} bytes of a profiler's memory for each workgroup (Triton's "
            "profile_scratch_size), which an archive cannot ask its caller for; build it without instrumentation"
        )
    if getattr(metadata, "launch_pdl", False):
        raise KbakeError("the option launch_pdl needs a special launch, which an archive cannot describe; remove it")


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
