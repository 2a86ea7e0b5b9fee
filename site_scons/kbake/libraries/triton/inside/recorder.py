"""Notes each kernel that a program would compile on the stand-in GPU, with Triton's key and its front end's output."""

import ast
import atexit
import hashlib
import importlib.util
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import get_cache_invalidating_env_vars, ir
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.cache import get_cache_key
from triton.runtime.jit import JITCallable

from kbake.libraries.triton.inside import values
from kbake.libraries.triton.inside.hooks import Tuning, config_text
from kbake.libraries.triton.records import Kernel, Request, Specialisation
from kbake.model.errors import KbakeError, brief
from kbake.model.front_end import FrontEnd
from kbake.model.record import from_json
from kbake.worker.program import Program

# These name files or give a program's arguments, which the build neither tracks nor takes from a recording.
_OF_THE_MACHINE = ("extern_libs", "ir_override")
_NOT_FROM_RECORDINGS = (*_OF_THE_MACHINE, "ptx_options", "arch")
# Triton evaluates a type's layout as Python code.
_TYPE = re.compile(r"(?:[\w*<>\[\], =)]|(?<=Layout)\()*")


class Recorder:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._request = from_json(Request, program.setup.request)
        self._tuning = Tuning()
        self._functions: dict[str, list[Any]] = defaultdict(list)
        self._winners: dict[tuple[str, str], set[str]] = defaultdict(set)
        for each in self._request.winners:
            self._winners[each.winner, each.tuning_key].add(each.config)
        self._tuning.follow(self._try_candidates)
        define, run = JITCallable.__init__, triton.runtime.Autotuner.run

        def define_and_note(function: Any, *arguments: object, **options: object) -> None:
            define(function, *arguments, **options)
            self._functions[values.name_of(function.fn)].append(function)

        def run_and_forget(tuner: Any, *arguments: object, **options: object) -> object:
            """A later call with the same key may be specialised otherwise, and any candidate may be the real winner."""
            try:
                return run(tuner, *arguments, **options)
            finally:
                tuner.cache.clear()

        JITCallable.__init__, triton.runtime.Autotuner.run = define_and_note, run_and_forget
        atexit.register(self._replay)

    def note(self, source: Any, target: Any, options: Mapping[str, Any], **more: object) -> None:
        self._note(source, self._tuning.describe(source, target, options), options)

    def _note(self, source: Any, described: Specialisation, options: Mapping[str, Any]) -> None:
        target, variables = self._program.stand_in.target, get_cache_invalidating_env_vars()
        backend = triton.compiler.make_backend(target)
        parsed = backend.parse_options(dict(options))
        key = hashlib.sha256(get_cache_key(source, backend, parsed, variables).encode()).hexdigest()
        if set(_OF_THE_MACHINE).intersection(described.options) or triton.knobs.runtime.add_stages_inspection_hook:
            self._program.note("left out", f"{described.kernel} has a library, IR or pass of the program's own")
            return
        ir.load_dialects(context := ir.context())
        backend.load_dialects(context)
        try:
            module = source.make_ir(
                target, parsed, backend.get_codegen_implementation(parsed), backend.get_module_map(), context
            )
        except CompileTimeAssertionFailure as error:
            self._program.note("kernel", Kernel(described, key, None, f"an assertion fails: {error.error_message}"))
            raise
        texts = (module.str_nodebug(), json.dumps(described.options))
        front_end = FrontEnd(
            source.name, source.language.name, source.ext, *texts, variables, f"{backend.hash()}-{parsed.hash()}"
        )
        self._program.note("kernel", Kernel(described, key, front_end))

    def _try_candidates(self, tuner: Any, key: object, configs: list[Any], as_usual: Callable[[], object]) -> object:
        everything, winners = list(configs), self._winners[values.name_of(tuner.base_fn), str(key)]
        configs[:] = [
            each for each in configs if config_text(each) in winners
        ] or everything  # Triton times this very list
        try:
            return as_usual()
        finally:
            configs[:] = everything

    def _replay(self) -> None:
        """Notes the kernels of real GPUs. It is done last, when the program has defined all its functions."""
        for number, each in enumerate(self._request.recorded):
            if self._request.import_from is None and each.kernel not in self._functions:
                continue
            try:
                for function in self._find(each.kernel):
                    self._note(*self._source(function, each))
            except CompileTimeAssertionFailure:
                pass
            except Exception as error:
                cause = str(error if isinstance(error, KbakeError) else repr(error)).strip().splitlines()[-1]
                self._program.note("left out", f"the recorded {each.kernel} no longer fits: {cause[:300]}")
            self._program.note("replayed", number)

    def _source(self, function: Any, each: Specialisation) -> tuple[Any, Specialisation, Mapping[str, Any]]:
        def read(spelt: object) -> Any:
            return values.read(spelt, lambda name: self._find(name)[-1])

        def by_path(spelt: Mapping[str, object]) -> dict[tuple[int, ...], object]:
            paths = (name.split(".") for name in spelt)
            return {
                (function.arg_names.index(first), *map(int, rest)): read(value)
                for (first, *rest), value in zip(paths, spelt.values(), strict=True)
            }

        if each.signature.keys() != set(function.arg_names):
            raise KbakeError("the function has other parameters now")
        signature = {name: read(each.signature[name]) for name in function.arg_names}  # a tool may have sorted the keys
        if refused := [*filter(each.options.__contains__, _NOT_FROM_RECORDINGS), *_odd_types(signature.values())]:
            raise KbakeError(f"{brief(refused[0])} is not taken from a recording")
        function.create_binder()
        return (
            function.ASTSource(function, signature, by_path(each.constants), by_path(each.attributes)),
            each,
            _with_tuples(each.options),
        )

    def _find(self, name: str) -> list[Any]:
        """A module is imported only if its text defines that very function, under a decorator."""
        module, _, function = name.partition(":")
        if name not in self._functions and module not in sys.modules:
            sys.path += [each for each in self._request.import_from or () if each not in sys.path]
            if _defines(module, function):
                importlib.import_module(module)
        if found := self._functions.get(name) or _of_tritons_own(module, function):
            return found
        raise KbakeError("the function was not found; a function inside another needs a `program` that defines it")


def _of_tritons_own(module: str, name: str) -> list[Any]:
    """Triton defines these before the recorder starts."""
    found = getattr(sys.modules.get(module), name, None)
    return [found] if isinstance(found, JITCallable) else []


def _defines(module: str, function: str) -> bool:
    """It imports nothing, not even the module's packages."""
    first, *rest = module.split(".")
    spec = importlib.util.find_spec(first)
    for part in rest:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if not (spec and spec.origin and os.path.isfile(spec.origin) and spec.origin.endswith(".py")):
        return False
    nodes = ast.walk(ast.parse(Path(spec.origin).read_bytes()))
    named = [each for each in nodes if isinstance(each, ast.FunctionDef) and each.name == function.rpartition(".")[2]]
    return any(re.search("jit|constexpr_function", ast.unparse(each)) for node in named for each in node.decorator_list)


def _odd_types(types: Any) -> list[object]:
    nested = [odd for each in types if isinstance(each, tuple) for odd in _odd_types(each)]
    return nested + [each for each in types if not isinstance(each, tuple) and not _TYPE.fullmatch(each)]


def _with_tuples(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else value
        for name, value in options.items()
    }
