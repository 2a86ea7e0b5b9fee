"""Runs programs in which AMD's real HIP runtime finds one GPU, of any processor. See stand_in_kfd/."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import needs
from harness import REPOSITORY, cli, environment

FOLDER = REPOSITORY / "tests/stand_in_kfd"
GPU_ID = 4242  # as in driver.c
DOORBELL_TYPE_2, SRAM_ECC = 2 << 12, 1 << 26  # bits of a node's capability


class HipRuntime:
    """It keeps its files in `scratch`."""

    def __init__(self, scratch):
        self._scratch = scratch
        self._library = needs.folder("KBAKE_TEST_HIP_RUNTIME", "AMD's HIP runtime") / "libamdhip64.so"
        self._driver = scratch / "driver.so"
        options = ["-shared", "-fPIC", "-Wall", "-Werror", f"-I{FOLDER}"]
        subprocess.run([needs.program("cc"), *options, FOLDER / "driver.c", "-o", self._driver], check=True)

    def run(self, device, *arguments):
        """What Python prints, as JSON. `device` is a target ID. The program can import `gpu`."""
        variables = {
            "LD_PRELOAD": self._driver,
            "PYTHONPATH": f"{REPOSITORY / 'site_scons'}:{FOLDER}",
            "STAND_IN_HIP": self._library,
            "STAND_IN_TOPOLOGY": write_topology(self._scratch / device.replace(":", "_"), device),
            "HSA_XNACK": int(":xnack+" in device),
            "HSA_ENABLE_SDMA": 0,  # so that copies go through the one kind of queue that is processed
            "HSA_DISABLE_IMAGE": 1,
        }
        return json.loads(self._python(variables, arguments))

    def _python(self, variables, arguments):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=environment(variables), capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def load(self, device, *archives):
        """By each object's hash: HIP's figures for its entry points, or HIP's refusal."""
        return self.run(device, FOLDER / "load_archive.py", *archives)

    def assert_loads(self, device, *archives):
        """Asserts that HIP finds every entry point of every object, with the LDS and block limit that kbake lists."""
        objects = [
            each for path in archives for target in cli("list", path, "--json").json for each in target["objects"]
        ]
        assert objects
        assert self.load(device, *archives) == {
            each["sha256"]: {
                symbol: {name: entry[name] for name in ("max_threads", "lds_bytes")}
                for symbol, entry in each["entries"].items()
            }
            for each in objects
        }


class DebiansHipRuntime(HipRuntime):
    """HIP 6.4 in a root of Debian unstable. It is told to keep each error until it is fetched, as HIP 7 does."""

    def __init__(self, root):
        super().__init__(root.folder)
        self._root = root
        self._library = "libamdhip64.so"
        shutil.copytree(FOLDER, root.folder / "python", dirs_exist_ok=True)

    def _python(self, variables, arguments):
        def inside(value):
            if isinstance(value, Path) and not value.is_relative_to(self._root.root):
                copy = Path(tempfile.mkdtemp(dir=self._scratch), value.name)
                value = (shutil.copytree if value.is_dir() else shutil.copy)(value, copy)
            return self._root.inside(Path(value)) if isinstance(value, Path) else str(value)

        given = {name: inside(value) for name, value in variables.items() if name != "PYTHONPATH"}
        words = [f"{name}={value}" for name, value in {**given, "DEBUG_HIP_7_PREVIEW": 1}.items()]
        run = self._root.run(self._scratch, "env", *words, "timeout", "120", "python3", *map(inside, arguments))
        assert run.status == 0, run.stderr
        return run.stdout


def write_topology(folder, device):
    """The driver's files for a machine with one CPU, node 0, and one GPU, node 1."""
    digits = device.partition(":")[0].removeprefix("gfx")
    major, minor, stepping = int(digits[:-2]), int(digits[-2], 16), int(digits[-1], 16)
    counts = {"mem_banks_count": 1, "io_links_count": 1}
    memory = {"size_in_bytes": 4 << 30, "flags": 0, "width": 64, "mem_clk_max": 1000}
    link = {"type": 2, "version_major": 0, "version_minor": 0, "weight": 20, "flags": 1}
    gpu = {
        "gfx_target_version": major * 10000 + minor * 100 + stepping,
        "capability": DOORBELL_TYPE_2 | (SRAM_ECC if ":sramecc+" in device else 0),
        "wave_front_size": 64 if major == 9 else 32,
        "vendor_id": 0x1002,
        "device_id": 0xFFFE,
        "location_id": 0x100,
        "drm_render_minor": 128,
        "cpu_cores_count": 0,
        "simd_count": 32,
        "simd_per_cu": 4,
        "cu_per_simd_array": 8,
        "caches_count": 1,
        "num_xcc": 1,
        "array_count": 1,
        "simd_arrays_per_engine": 1,
        "max_waves_per_simd": 8,
        "lds_size_in_kb": 64,
        "max_slots_scratch_cu": 32,
        "num_cp_queues": 24,
        "max_engine_clk_fcompute": 1000,
        "fw_version": 1000,
    }
    files = {
        "generation_id": 1,
        "system_properties": {"platform_oem": 0, "platform_id": 0, "platform_rev": 0},
        "nodes/0/gpu_id": 0,
        "nodes/0/properties": {"cpu_cores_count": 1, "simd_count": 0, "caches_count": 0, **counts},
        "nodes/0/mem_banks/0/properties": {"heap_type": 0, **memory},
        "nodes/0/io_links/0/properties": {"node_from": 0, "node_to": 1, **link},
        "nodes/1/gpu_id": GPU_ID,
        "nodes/1/properties": gpu | counts,
        "nodes/1/mem_banks/0/properties": {"heap_type": 1, **memory},
        "nodes/1/io_links/0/properties": {"node_from": 1, "node_to": 0, **link},
        "nodes/1/caches/0/properties": {
            "processor_id_low": 0,
            "level": 1,
            "size": 16,
            "cache_line_size": 64,
            "type": 9,
        },
    }
    for name, content in files.items():
        lines = [f"{key} {value}" for key, value in content.items()] if isinstance(content, dict) else [content]
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
    return folder
