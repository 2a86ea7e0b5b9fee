import shutil

import pytest

import needs
from harness import assembly
from kbake.execute.memory import available_memory

GIB = 1 << 30


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 16 * GIB),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/memory.max": "max"}, 16 * GIB),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/b/memory.max": 8 * GIB,
                "sys/fs/cgroup/a/memory.high": 4 * GIB,
                "sys/fs/cgroup/a/memory.stat": f"anon {GIB}\nfile {2 * GIB}\nanon_thp 5",
            },
            3 * GIB,
        ),
        ({"proc/self/cgroup": "5:memory:/docker/x", "sys/fs/cgroup/memory/memory.limit_in_bytes": 2 * GIB}, 2 * GIB),
    ],
)
def test_the_tightest_limit_counts(tmp_path, files, expected):
    for name, content in {"proc/meminfo": f"MemAvailable:   {16 * GIB // 1024} kB", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert available_memory(tmp_path) == expected


def test_packing_a_gigabyte_stays_under_300_megabytes(project):
    """A stand-in linker pads each of 128 real objects to 8 MiB."""

    pad = 'for out; do :; done; [ "$1" = --version ] || { head -c 1M /dev/urandom >> "$out"; truncate -s 8M "$out"; }'
    project.variables["lld"] = project.script("ld.lld", f'{needs.zig()} ld.lld "$@" || exit\n{pad}')

    declaration = (
        f"params: {{n: {list(range(128))}}}\ndefault: {{n: 0}}\nkernels: [{{source: k.s, defines: {{N: '${{n}}'}}}}]"
    )
    project.solver("k", declaration, k_s=assembly("k"))
    project.append("SConstruct", "import atexit\natexit.register(lambda: print(open('/proc/self/status').read()))\n")
    output = project.build("configs=all").stdout
    assert project.manifest()["solvers"]["k"]["object_bytes"] == GIB
    assert int(output.partition("VmHWM:")[2].split()[0]) < 300_000
    shutil.rmtree(project.root)
