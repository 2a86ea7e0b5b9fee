"""Runs a Triton program as a GPU machine would, except that no kernel runs: python mock_gpu.py ARCH MODEL SCRIPT...

Triton's JIT, its cache, its autotuner and its C modules are the real ones. The last line that it prints is JSON: how
many kernels were compiled and timed, and the machine code and config of each launch outside the timing.
"""

import hashlib
import json
import os
import runpy
import sys
import types

import triton
from triton.backends.compiler import GPUTarget

from kbake.backends.elf_sections import Sections
from kbake.model.job import Gpu
from kbake.worker.importing import after_import
from kbake.worker.stand_in import StandIn

SHARED_BYTES = {"sm_90": 232448, "gfx942": 65536}


def machine_code(binary):
    table = Sections(binary)
    texts = [table.content(each) for name, each in table.by_name().items() if name.startswith(".text")]
    return hashlib.sha256(b"".join(texts)).hexdigest()


def main(arch, model, *command):
    seen, timing = {"compiles": 0, "timed": 0, "launches": [], "loaded": set()}, []
    target = GPUTarget("cuda", 90, 32) if arch == "sm_90" else GPUTarget("hip", arch, 64)
    properties = {"max_shared_mem": SHARED_BYTES[arch], "multiprocessor_count": 132, "warpSize": target.warp_size}

    def time(call, quantiles):
        """More warps are faster on a model whose name has "wide", and slower on any other."""
        timing.append(0)
        try:
            call()
            seen["timed"] += 1
            return [timing[0] * (-1 if "wide" in model else 1)] * 3
        finally:
            timing.clear()

    def launcher(source, metadata):
        if os.environ.get("WITH_C_MODULES"):
            real = __import__(f"triton.backends.{'nvidia' if arch == 'sm_90' else 'amd'}.driver", fromlist=["_"])
            getattr(real, "CudaUtils" if arch == "sm_90" else "HIPUtils")()
            if hasattr(real, "make_launcher"):
                getattr(real, "CudaLauncher" if arch == "sm_90" else "HIPLauncher")(source, metadata)

        def launch(x, y, z, stream, function, *rest):
            if timing:
                timing[0] = metadata.num_warps
            else:
                seen["launches"].append([metadata.name, metadata.num_warps, function])

        return launch

    def load_binary(name, binary, shared, device):
        seen["loaded"].add(machine_code(binary))
        return 1, machine_code(binary), 32, 0, 1024

    def count(cache_hit, **more):
        seen["compiles"] += not cache_hit

    def change_torch(torch):
        from kbake.worker.torch_on_host import keep_tensors_on_host

        StandIn(arch, Gpu(SHARED_BYTES[arch], 132, model)).answer_for(torch)
        keep_tensors_on_host()

    utils = types.SimpleNamespace(get_device_properties=lambda _: properties, load_binary=load_binary, unload_module=id)
    driver = {"get_current_target": lambda: target, "get_current_device": int, "get_current_stream": int}
    driver |= {"get_benchmarker": lambda: time, "launcher_cls": launcher, "utils": utils}
    triton.runtime.driver.set_active(types.SimpleNamespace(**driver))
    triton.knobs.compilation.listener = count
    after_import("torch", change_torch)
    sys.argv, sys.path[0] = list(command), os.path.dirname(os.path.abspath(command[0]))
    runpy.run_path(command[0], run_name="__main__")
    print(json.dumps(seen | {"loaded": sorted(seen["loaded"])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
