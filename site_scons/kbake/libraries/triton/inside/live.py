"""Notes what a program does with Triton on a real GPU, for `kbake record`."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from kbake.libraries.triton.records import Specialisation, Winner, unsupported
from kbake.worker.importing import after_import

VARIABLE = "KBAKE_RECORDING"
"""Names the file to which every process appends its lines."""


def start() -> None:
    after_import("triton", _follow)


def device_model() -> tuple[str, int]:
    """The name and the CU count of Triton's current GPU. Only PyTorch tells the name."""
    driver, torch = sys.modules["triton"].runtime.driver.active, sys.modules.get("torch")
    device = driver.get_current_device()
    name = torch.cuda.get_device_name(device) if torch and torch.cuda.is_available() else ""
    return name, driver.utils.get_device_properties(device)["multiprocessor_count"]


def _follow(triton: Any) -> None:
    if objection := unsupported(triton.__version__):
        sys.exit(f"kbake: {objection}")
    from kbake.libraries.triton.inside.hooks import Tuning, arch_of, config_text  # these import Triton
    from kbake.libraries.triton.inside.values import name_of

    tuning, compile_kernel, path = Tuning(), triton.compiler.compile, os.environ[VARIABLE]

    def note(record: Specialisation | Winner) -> None:
        with open(path, "ab", buffering=0) as file:
            file.write(json.dumps(record._asdict()).encode() + b"\n")

    def compile(source: Any, target: Any = None, options: Any = None, **more: object) -> object:
        if target and options and hasattr(source, "fn"):
            note(tuning.describe(source, target, options))
        return compile_kernel(source, target=target, options=options, **more)

    def choose(tuner: Any, key: object, configs: Sequence[Any], as_usual: Callable[[], object]) -> object:
        was_cached, arch = as_usual(), arch_of(triton.runtime.driver.active.get_current_target())
        note(Winner(name_of(tuner.base_fn), arch, *device_model(), str(key), config_text(tuner.cache[key])))
        return was_cached

    triton.compiler.compile = compile
    tuning.follow(choose)
