"""Gives Triton the kernels, the winners and the C modules of the packages, under the keys that it asks for."""

import base64
import ctypes
import inspect
import json
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import triton
from triton.runtime.cache import CacheManager, FileCacheManager
from triton.runtime.errors import PTXASError

from kbake.libraries.triton.inside.hooks import Tuning, arch_of, config_text
from kbake.libraries.triton.inside.live import device_model
from kbake.libraries.triton.inside.modules import HIP_PATH, HIP_PLACEHOLDER, attachment_name, build_hash
from kbake.libraries.triton.inside.packages import Packages
from kbake.libraries.triton.inside.values import name_of
from kbake.model.gpu_names import same_model


class Server:
    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        self._tuning = Tuning()
        self._compiling = threading.local()
        self._manager: type | None = None
        self._modules: dict[bytes, str] = {}
        """The path of each C module that Triton has been given, by its content."""
        self._building = threading.RLock()
        self._other_builder = triton.knobs.build.impl
        compile_kernel = triton.compiler.compile

        def compile(source: Any, target: Any = None, options: Any = None, **more: object) -> object:
            self._put_manager_first()
            self._compiling.request = (
                (source, target, options) if target and options and hasattr(source, "fn") else None
            )
            try:
                return compile_kernel(source, target=target, options=options, **more)
            finally:
                self._compiling.request = None

        triton.compiler.compile, triton.knobs.build.impl = compile, self._build
        self._tuning.follow(self._choose)
        self._put_manager_first()

    def _put_manager_first(self) -> None:
        """The program's own manager gets all that the packages lack, and all that is written."""
        if self._manager and triton.knobs.cache.manager_class is self._manager:
            return
        server, assigned = self, vars(triton.knobs.cache).get("manager_class")

        class Manager(CacheManager):  # type: ignore[misc]
            def __init__(self, key: str, **options: bool) -> None:
                self.key, self._is_cache = key, not any(options.values())
                # It is made late, because Triton's own makes a folder, and the home folder may be read-only.
                self._other = cache(
                    lambda: (assigned or type(triton.knobs.cache)().manager_class or FileCacheManager)(key, **options)
                )

            def get_group(self, filename: str) -> object:
                return (self._is_cache and server._kernel(self.key, filename)) or self._other().get_group(filename)

            def get_file(self, filename: str) -> object:
                with suppress(OSError):
                    return self._other().get_file(filename)
                return None

            def put(self, data: Any, filename: str, binary: bool = True) -> object:
                return (isinstance(data, bytes) and server._modules.get(data)) or self._other().put(
                    data, filename, binary
                )

            def put_group(self, filename: str, group: object) -> object:
                return self._other().put_group(filename, group)

            def __getattr__(self, name: str) -> object:
                return getattr(self._other(), name)

        self._manager = vars(triton.knobs.cache)["manager_class"] = Manager

    def _kernel(self, base32_key: str, filename: str) -> dict[str, str] | None:
        key = base64.b32decode(base32_key + "=" * (-len(base32_key) % 8)).hex()
        for folder, table in self._packages.tables():
            if kernel := table.kernels.get(key):
                metadata = json.loads(kernel.metadata) | {"hash": key}
                suffix = "cubin" if metadata["target"]["backend"] == "cuda" else "hsaco"
                with suppress(FileNotFoundError):
                    path = _write(folder, json.dumps(metadata).encode(), ".json")
                    return {
                        filename: path,
                        filename.removesuffix("json") + suffix: f"{folder}/{kernel.sha256}.{suffix}",
                    }
            if key in table.unusable and self._tuning.config:
                raise PTXASError(table.unusable[key])  # which the autotuner passes over
        if request := getattr(self._compiling, "request", None):
            self._packages.miss(self._tuning.describe(*request), triton.__version__, build_hash)
        return None

    def _choose(self, tuner: Any, key: object, configs: Sequence[Any], as_usual: Callable[[], object]) -> object:
        """A device gets the winner of its own model, or else that of another model of its arch."""
        wanted = (name_of(tuner.base_fn), arch_of(triton.runtime.driver.active.get_current_target()), str(key))
        winners = [
            each
            for _, table in self._packages.tables()
            for each in table.winners
            if (each.winner, each.arch, each.tuning_key) == wanted
        ]
        if winners[1:]:
            name, num_cu = device_model()
            winners.sort(key=lambda each: (not same_model(each.gpu, name), abs(each.num_cu - num_cu)))
        candidates = {config_text(each): each for each in reversed(configs)} if winners else {}
        for winner in (each for each in winners if each.config in candidates):
            tuner.cache[key] = candidates[winner.config]
            tuner.configs_timings = {tuner.cache[key]: [float("nan")] * 3}
            return True
        return as_usual()

    def _build(self, name: str, source_path: str, folder: str, *places: Sequence[str]) -> str:
        """Takes the place of the C compiler. From Triton 3.8 on, the keys of C modules hold the machine's own paths."""
        source = Path(source_path).read_text(errors="replace")
        for unpacked in self._packages.all():
            with suppress(OSError):  # such as a module that this machine cannot load
                code = Path(unpacked, attachment_name(source)).read_bytes()
                if hip := HIP_PATH.search(source):
                    code = code.replace(
                        HIP_PLACEHOLDER.encode(), os.fsencode(hip[0]).ljust(len(HIP_PLACEHOLDER), b"\0")
                    )
                ctypes.CDLL(path := _write(unpacked, code, ".so"))
                self._modules[code] = path
                return path
        if name.endswith(("_utils", "_launcher")):
            self._packages.refuse_if_strict(f"the package does not have Triton's C module {name} for this program")
        return self._compile_module()

    def _compile_module(self) -> str:
        """Triton does not tell its builder the compiler's flags, so they are taken from the call that is under way."""
        build = import_module("triton.runtime.build")._build
        call = next(each.frame.f_locals for each in inspect.stack(0) if each.frame.f_code is build.__code__)
        with self._building:
            triton.knobs.build.impl = self._other_builder
            try:
                return str(build(**{name: call[name] for name in inspect.signature(build).parameters}))
            finally:
                triton.knobs.build.impl = self._build


def _write(folder: str, content: bytes, suffix: str) -> str:
    """Each gets a name of its own, because many processes share the folder."""
    descriptor, path = tempfile.mkstemp(suffix, dir=folder)
    with open(descriptor, "wb") as file:
        file.write(content)
    return path
