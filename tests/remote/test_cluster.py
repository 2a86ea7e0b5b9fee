"""cluster=: a real Dask scheduler, and workers in processes and folders of their own."""

import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import needs
from harness import REPOSITORY, hip, is_running, wait_for
from servers import LOOPBACK, Dask, free_ports

ALL = "configs=all"


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """Two workers, `one` and `two`."""
    needs.module("distributed")
    with Dask(tmp_path_factory.mktemp("dask")) as cluster, cluster.worker("one"), cluster.worker("two"):
        yield cluster


@pytest.fixture
def cluster(dask):
    return f"cluster={dask.address}"


def watch(project, tmp_path, then=""):
    """Notes each compile's process and folder. Gives a function that lists them."""
    log = tmp_path / "compiles"
    log.touch()
    project.wrap_compiler(f'echo "$$ $PWD" >> {log}\n{then}')
    return lambda: [line.split(" ", 1) for line in log.read_text().splitlines()]


def workers_of(dask, compiles):
    folders = [Path(folder) for _, folder in compiles()]
    return [
        each.relative_to(dask.folder).parts[0] if each.is_relative_to(dask.folder) else "driver" for each in folders
    ]


def mirrors(dask):
    return list(dask.folder.glob("*/dask-scratch-space/*/kbake-*/mirror"))


def test_the_library_has_a_local_builds_bytes(library, tmp_path, cluster):
    project = library.copy(tmp_path / "project")
    run = project.build(cluster, "arch=gfx1010")
    assert (run.report["compiled"], run.stderr) == (run.report["jobs"], "")
    assert project.archive("gfx1010").read_bytes() == library.archive("gfx1010").read_bytes()


def test_jobs_run_on_all_workers_at_once_from_copies_of_their_files(scale, tmp_path, dask, cluster):
    outside = tmp_path / "outside"
    (outside / "sub").mkdir(parents=True)
    (outside / "far.hip").write_text(hip("far", "NEAR + __FILE__[*out]", '#include "sub/near.h"'))
    (outside / "sub/near.h").write_text("#define NEAR 5\n")
    scale.solver("far", "kernels: [{source: far.hip, options: [-g]}]")
    scale.variables["source_dirs"] = outside
    meet = f"for try in $(seq 600); do [ $(wc -l < {tmp_path}/compiles) -lt 2 ] || break; sleep 0.05; done"
    compiles = watch(
        scale, tmp_path, f'case "$*" in *" {outside}/far.hip"*) [ -e {tmp_path}/local ] || exit 1;; esac\n{meet}'
    )
    run = scale.build(cluster, ALL)
    assert (len(run.compiled), run.stderr) == (5, "")
    assert set(workers_of(dask, compiles)) == {"one", "two"}
    wait_for(lambda: not mirrors(dask))
    (tmp_path / "local").touch()
    scale.assert_as_clean(ALL)


def test_hip_for_nvidia_and_mlir_compile_on_workers_that_have_no_kbake(project, cluster):
    needs.program("mlir-opt-22"), needs.module("nvidia")
    shutil.copytree(REPOSITORY / "examples/mlir/kernels", project.root / "kernels")
    source = '#include <hip/hip_runtime.h>\nextern "C" __global__ void one(int *out) { *out = 1; }\n'
    project.solver("one", "kernels: [{source: one.hip}]", one_hip=source)
    for variables in (("solver=scale",), ("solver=one", "arch=sm_90", "nvcc=nvrtc")):
        assert project.build(cluster, *variables).stderr == ""
        project.assert_as_clean(*variables)


def test_the_driver_runs_a_generator_and_a_worker_compiles_what_it_prints(project, tmp_path, dask, cluster):
    declaration = "kernels: [{source: k.hip, generator: {command: [cat, k.in]}}]"
    project.solver("k", declaration, k_in=hip("k", "N + __FILE__[*out]", '#include "n.h"'), n_h="#define N 1\n")
    compiles = watch(project, tmp_path)
    assert project.build(cluster).stderr == ""
    assert workers_of(dask, compiles) in (["one"], ["two"])
    code = project.open().select("k", problem={}).kernels[0].code
    run = project.solver("ready", "kernels: [{source: k.co}]", k_co=code).build(cluster)
    assert (run.compiled, run.report["prebuilt"]) == ([], 1)
    project.assert_as_clean()


def test_a_file_travels_once_to_each_worker(scale, dask, cluster):
    scale.write("kernels/include/twin.h", (scale.root / "kernels/include/inner.h").read_text())
    scale.append("kernels/include/outer.h", '#include "twin.h"\n')
    scale.append(
        "SConstruct",
        "from kbake.remote.scheduler import Scheduler\n"
        "def call(self, address, function, *arguments, real=Scheduler.call):\n"
        "    print(f'sent {address} {repr(arguments).count(\"define BIAS\")}\\n', end='')\n"
        "    return real(self, address, function, *arguments)\n"
        "Scheduler.call = call\n",
    )
    sent = [line.split()[1:] for line in scale.build(cluster, ALL).stdout.splitlines() if line.startswith("sent ")]
    assert len(sent) > 4
    assert sorted(address for address, count in sent for _ in range(int(count))) == sorted(dict(sent))


@pytest.mark.parametrize(("arguments", "expected"), [((), 7), (("-j3",), 3)])
def test_the_job_count_is_the_workers_threads_unless_given(scale, tmp_path, dask, cluster, arguments, expected):
    scale.replace("kernels/scale/solver.yaml", "[1, 2, 3, 4]", str(list(range(1, 9))))
    compiles = watch(scale, tmp_path, f"while [ ! -e {tmp_path}/go ]; do sleep 0.05; done")
    with dask.worker("wide", threads=5), scale.start(cluster, ALL, *arguments) as build:
        wait_for(lambda: len(compiles()) >= expected)
        time.sleep(0.5)
        at_once = len(compiles())
        (tmp_path / "go").touch()
        build.communicate(timeout=120)
    assert (at_once, build.returncode) == (expected, 0)


def test_a_job_that_cannot_be_moved_is_compiled_by_the_driver(scale, tmp_path, dask, cluster):
    scale.write("elsewhere/deep/keep", "")
    scale.write("elsewhere/inner.h", "#undef BIAS\n#define BIAS 77\n")
    (scale.root / "kernels/include/link").symlink_to(scale.root / "elsewhere/deep")
    scale.append("kernels/include/outer.h", '#include "link/../inner.h"\n')
    compiles = watch(scale, tmp_path)
    run = scale.build(cluster, "configs=defaults")
    assert workers_of(dask, compiles) == ["driver"]
    assert "is refused for jobs such as kernels/scale/scale.hip" in run.stderr


def test_a_worker_with_another_toolchain_is_refused_by_name(scale, tmp_path, dask, cluster):
    compiles = watch(scale, tmp_path)
    with dask.worker("odd", {"HIP_DEVICE_LIB_PATH": needs.device_libs()}):
        run = scale.build(cluster, ALL)
    (warning,) = run.report["warnings"]
    assert "worker odd" in warning
    assert "the device libraries" in warning.partition("its toolchain differs in")[2]
    assert set(workers_of(dask, compiles)) <= {"one", "two"}
    run = scale.scons(cluster, env={"HIP_DEVICE_LIB_PATH": needs.device_libs()})
    run.refused("no worker is left", "worker one", "worker two")
    assert run.report["compiled"] == 0


def test_a_worker_with_another_kbake_is_refused_by_name(scale, tmp_path, dask, cluster):
    shutil.copytree(REPOSITORY / "site_scons/kbake", tmp_path / "old/kbake", ignore=shutil.ignore_patterns("*.yaml"))
    (tmp_path / "old/kbake/execute/local_runner.py").write_text("")
    with dask.worker("old", {"PYTHONPATH": tmp_path / "old"}):
        (warning,) = scale.build(cluster).report["warnings"]
    assert "worker old" in warning
    assert "another version of kbake" in warning


def test_a_killed_worker_costs_only_its_running_job(scale, tmp_path, dask, cluster):
    go = tmp_path / "go"
    hold = f"case $PWD in */doomed/*) sleep 600;; esac; while [ ! -e {go} ]; do sleep 0.05; done"
    compiles = watch(scale, tmp_path, hold)
    with dask.worker("doomed") as doomed, scale.start(cluster, ALL) as build:
        wait_for(lambda: "doomed" in workers_of(dask, compiles))
        doomed.kill()
        go.touch()
        _, errors = build.communicate(timeout=120)
    assert build.returncode == 0, errors
    assert "worker doomed" in errors
    assert len(compiles()) == 4 + 1
    wait_for(lambda: not any(is_running(pid) for pid, _ in compiles()))
    shutil.rmtree(dask.folder / "doomed")
    scale.assert_as_clean(ALL)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_nothing_on_the_workers(scale, tmp_path, dask, cluster, how):
    compiles = watch(scale, tmp_path, "sleep 600")
    with scale.start(cluster) as build:
        wait_for(lambda: len(compiles()) == 2)
        assert len(mirrors(dask)) >= 2
        build.send_signal(how)
        _, errors = build.communicate(timeout=60)
    assert build.returncode != 0
    assert "Traceback" not in errors
    wait_for(lambda: not any(is_running(pid) for pid, _ in compiles()))
    wait_for(lambda: not [path for path in mirrors(dask) if {"one", "two"} & set(path.parts)])


def test_failures_and_time_limits_are_reported_as_usual(scale, tmp_path, cluster):
    watch(scale, tmp_path, f'case "$*" in *FACTOR=3*) test -e {tmp_path}/hang && sleep 600; exit 1;; esac')
    scale.append("kernels/scale/scale.hip", "static_assert(FACTOR != 2);\n")
    run = scale.scons(cluster, ALL, "-k")
    run.refused("static assertion failed", "on worker", "To repeat it")
    assert run.compiled == ["scale 1", "scale 4"]
    (tmp_path / "hang").touch()
    scale.scons(cluster, ALL, "-k", "timeout=4").refused("stopped after 4 seconds")  # only faulty jobs are left to run


def test_losing_the_scheduler_is_one_clear_error(scale, tmp_path):
    needs.module("distributed")
    compiles = watch(scale, tmp_path, "sleep 600")
    with Dask(tmp_path / "dask") as dask:
        scale.scons(f"cluster={dask.address}", "timeout=1").refused("no worker for 1 seconds")
        with dask.worker("only"), scale.start(f"cluster={dask.address}") as build:
            wait_for(compiles)
            dask.scheduler.kill()
            _, errors = build.communicate(timeout=120)
    assert build.returncode != 0
    assert "the scheduler is gone" in errors
    assert "Traceback" not in errors


def test_losing_the_scheduler_ends_the_wait_for_a_first_worker(scale, tmp_path):
    needs.module("distributed")
    with Dask(tmp_path / "dask") as dask, scale.start(f"cluster={dask.address}") as build:
        assert "waiting for a worker" in build.stderr.readline()
        dask.scheduler.kill()
        assert "the scheduler is gone" in build.stderr.read()


def test_local_needs_no_scheduler_and_an_idle_build_reaches_none(scale, tmp_path):
    needs.module("distributed")
    compiles = watch(scale, tmp_path)
    run = scale.build("cluster=local")
    assert (run.compiled, run.stderr) == (["scale 1", "scale 2"], "")
    assert all("/mirror/" in folder for _, folder in compiles())
    scale.assert_as_clean()
    nowhere = f"cluster=tcp://{LOOPBACK}:{free_ports(1)[0]}"
    scale.build(nowhere)
    scale.scons(nowhere, ALL).refused(nowhere, "no scheduler answers")


def test_tls_as_the_manual_sets_it_up(scale, tmp_path):
    needs.module("distributed")
    pem, prefix = tmp_path / "node.pem", "DASK_DISTRIBUTED__COMM__"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-keyout", "-"]
    pem.write_bytes(subprocess.check_output([needs.program("openssl"), *request], stderr=subprocess.DEVNULL))
    names = ("CA_FILE", "SCHEDULER__CERT", "WORKER__CERT", "CLIENT__CERT")
    tls = {f"{prefix}REQUIRE_ENCRYPTION": "true", **{f"{prefix}TLS__{name}": pem for name in names}}
    with Dask(tmp_path / "dask", "tls", tls) as dask, dask.worker("only"):
        scale.scons(f"cluster={dask.address}").refused("TLS settings")
        run = scale.build(f"cluster={dask.address}", env=tls)
    assert (run.compiled, run.stderr) == (["scale 1", "scale 2"], "")


def test_without_the_extra_a_cluster_is_refused(scale):
    scale.write("site_scons/distributed.py", "raise ImportError")
    scale.scons("cluster=local").refused("`cluster` extra")


def test_local_ends_quietly_when_stale_jobs_are_not_asked_for(scale):
    needs.module("distributed")
    run = scale.build("cluster=local", "arch=gfx90a,gfx942", "dist/lib-1.0-gfx942.kbake")
    assert (run.compiled, run.stderr) == (["scale 1"], "")
    scale.append("SConstruct", "Exit(3)\n")
    run = scale.scons("cluster=local")
    assert (run.status, run.stderr) == (3, "")


def test_a_worker_is_not_trusted_with_links_because_one_job_saw_no_difference(project, dask):
    solver = "params: {v: [1, 2]}\ndefault: {v: 1}\nkernels: [{source: k.hip, defines: {V: '${v}'}}]"
    text = hip("k", '0\n#include "one.h"\n#include "two.h"\n')
    project.solver("k", solver, k_hip=text, one_h="#pragma once\n#if V == 2\n+ 5\n#endif\n")
    project.link("kernels/k/two.h", "one.h")
    project.build(ALL, f"cluster={dask.address}", "-j1")
    project.assert_as_clean(ALL)
