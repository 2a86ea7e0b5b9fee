"""Kills, damage, broken compilers and races. After each, the archive is a clean build's."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

import needs
from harness import cli, environment, hip, is_running, wait_for

ALL = "configs=all"


def stored_objects(project):
    return [path for path in (project.root / "build/store").glob("*/*") if b"\x7fELF" in path.read_bytes()[:80]]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_killed_build_keeps_finished_work_and_leaves_no_compiler(scale, tmp_path, how):
    hold, pids = tmp_path / "hold", tmp_path / "pids"
    hold.touch()
    scale.wrap_compiler(f"""
        case "$*" in *FACTOR=[34]*) if [ -e {hold} ]; then sleep 600 & echo $$ $! >> {pids}; wait; fi;; esac
    """)
    with scale.start(ALL, "-j2") as build:
        wait_for(lambda: pids.exists() and len(pids.read_text().split()) == 4)
        build.send_signal(how)
        _, errors = build.communicate(timeout=60)
    assert build.returncode != 0
    assert "Traceback" not in errors
    wait_for(lambda: not any(map(is_running, pids.read_text().split())))
    assert not list(scale.root.glob("dist/*"))
    hold.unlink()
    assert scale.build(ALL).compiled == ["scale 3", "scale 4"]
    scale.assert_as_clean(ALL)


def test_kills_at_random_moments_never_show_half_an_archive(scale, tmp_path):
    """The moments are counted from a compiler's start, and in every other build the last job waits for the signal."""
    chance, interrupted = random.Random(1), 0
    scale.wrap_compiler(f"""
        touch {tmp_path}/started
        case "$*" in *FACTOR=4*) while [ -e {tmp_path}/hold ]; do sleep 0.01; done;; esac
    """)
    scale.build(ALL)
    for bias in range(8):
        scale.write("kernels/include/inner.h", f"#define BIAS {bias}\n")
        (tmp_path / "started").unlink()
        if is_held := bias % 2:
            (tmp_path / "hold").touch()
        with scale.start(ALL) as build:
            wait_for((tmp_path / "started").exists)
            time.sleep(chance.uniform(0, 0.3))
            build.send_signal(chance.choice([signal.SIGKILL, signal.SIGINT]))
            build.communicate(timeout=60)
        (tmp_path / "hold").unlink(missing_ok=True)
        interrupted += build.returncode != 0
        assert build.returncode != 0 or not is_held
        assert cli("verify", scale.root / "dist").status == 0
    assert interrupted >= 4
    scale.build(ALL)
    assert [path.name for path in (scale.root / "dist").iterdir()] == ["lib-1.0-gfx90a.kbake"]
    scale.assert_as_clean(ALL)


def test_a_killed_dry_run_leaves_nothing_in_the_temporary_folder(project, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    project.solver(
        "k", f"kernels: [{{source: k.s, generator: {{command: [sh, -c, 'touch {tmp_path}/runs; sleep 600']}}}}]"
    )
    with project.start("-n", env={"TMPDIR": temporary}) as build:
        wait_for((tmp_path / "runs").exists)
        assert list(temporary.iterdir())
        build.kill()
        build.communicate(timeout=60)
    wait_for(lambda: not list(temporary.iterdir()))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def empty(path):
    path.write_bytes(b"")


def flip(path):
    before, data = path.stat(), bytearray(path.read_bytes() or b"\0")
    data[len(data) // 2] ^= 4
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("damage", [cut, empty, flip, os.unlink])
def test_damage_under_build_and_dist_is_noticed(scale, damage):
    scale.build()
    good = scale.archive().read_bytes()
    for folders in (["dist"], ["dist", "build/store"], ["build/state"], ["dist", "build"]):
        for path in [path for folder in folders for path in (scale.root / folder).rglob("*") if path.is_file()]:
            damage(path)
        run = scale.build()
        assert run.report["compiled"] == (2 if {"build", "build/store"} & set(folders) else 0)
        assert run.report["compiled"] + run.report["reused"] == 2
        assert scale.archive().read_bytes() == good


def test_a_damaged_object_is_compiled_again_when_its_block_is_repacked(scale):
    scale.build()
    flip(stored_objects(scale)[0])
    scale.append("kernels/scale/tuning/gfx90a.csv", "gfx90a,104,1,3,\n")
    run = scale.build()
    assert run.reasons == {"new row in tuning/gfx90a.csv", "its object in the store was missing or damaged"}
    scale.assert_as_clean()


OUTPUT = "for output; do :; done"
FAULTS = {
    "hang": ("sleep 600 & echo $! > PIDS; wait", "stopped after 5 seconds"),
    "crash": ("sleep 600 & echo $! > PIDS; kill -SEGV $$", "killed by signal 11"),
    "killed": ("kill -KILL $$", "killed by signal 9"),
    "no output": ("exit 0", "wrote no object"),
    "empty output": (f'{OUTPUT}; : > "$output"; exit 0', "(0 bytes) is not a whole"),
    "junk": (f'{OUTPUT}; echo junk > "$output"; exit 0', "(5 bytes) is not a whole"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_tool_fails_its_job_and_stores_nothing(scale, tmp_path, fault):
    code, words = FAULTS[fault]
    pids = tmp_path / "pids"
    pids.touch()
    linker = f'[ "$1" = --version ] || {{ {code.replace("PIDS", str(pids))}; }}\nexec {needs.zig()} ld.lld "$@"'
    limit = ["timeout=5"] if fault == "hang" else []
    run = scale.scons(f"lld={scale.script('ld.lld', linker)}", *limit, "configs=defaults").refused(words)
    assert (len(run.report["failed"]), run.report["compiled"]) == (1, 0)
    assert not stored_objects(scale)
    assert not list(scale.root.glob("dist/*"))
    wait_for(lambda: not any(map(is_running, pids.read_text().split())))


def test_a_python_that_was_built_without_memfd_create_can_build(scale):
    scale.append("SConstruct", "import os\nvars(os).pop('memfd_create', None)\n")
    assert scale.build().compiled == ["scale 1", "scale 2"]


def test_a_compile_error_shows_the_words_the_target_and_a_command_and_spares_the_last_archive(scale):
    scale.build()
    good = scale.archive().read_bytes()
    scale.append("kernels/scale/scale.hip", "#if FACTOR == 2\nint broken = nonsense;\n#endif\n")
    run = scale.scons().refused("undeclared identifier 'nonsense'", "scale.gfx90a.cu104.2-")
    assert scale.archive().read_bytes() == good
    command = run.report["failed"][0]["command"]
    assert command in run.stderr
    assert (
        "undeclared identifier 'nonsense'" in subprocess.run(command, shell=True, capture_output=True, text=True).stderr
    )


def test_keep_going_finishes_the_rest_and_lists_the_failures_together(scale):
    scale.append("kernels/scale/scale.hip", "#if FACTOR < 3 && defined(__gfx90a__)\n#error no\n#endif\n")
    run = scale.scons("-k", ALL, "arch=gfx90a,gfx942").refused("kbake: 2 jobs failed:")
    assert (len(run.report["failed"]), run.report["compiled"]) == (2, 6)
    assert run.report["written"] == ["dist/lib-1.0-gfx942.kbake"]


@pytest.mark.parametrize("undo", [False, True])
def test_a_source_edited_while_it_compiles_stores_nothing_wrong(scale, tmp_path, undo):
    header, once = scale.root / "kernels/include/inner.h", tmp_path / "once"
    restore = f"echo '#define BIAS 10' > {header}" if undo else ":"
    scale.wrap_compiler(f"""
        if mkdir {once}; then echo '#define BIAS 99' > {header}; {needs.zig()} clang "$@"; {restore}; exit; fi
    """)
    run = scale.scons("-j1")
    assert run.status == 0 if undo else run.refused("kernels/include/inner.h changed during the build")
    header.write_text("#define BIAS 10\n")
    scale.build()
    scale.assert_as_clean()


@pytest.mark.parametrize("variable", ["build_dir", "dist_dir"])
def test_a_folder_that_cannot_be_written_is_one_error(scale, variable):
    run = scale.scons(f"{variable}=/proc/kbake").refused("/proc/kbake")
    assert len(run.stderr.splitlines()) == 1
    assert scale.build().report["compiled"] == (2 if variable == "build_dir" else 0)


def test_a_full_disk_is_one_error_and_loses_nothing(scale):
    scale.build(ALL)
    good = scale.archive().read_bytes()
    scale.replace("SConstruct", '"MIT"', '"MIT-0"')

    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    run = scale.scons(ALL, preexec_fn=fill_up).refused("cannot write", "lib-1.0-gfx90a.kbake", "make room")
    assert len(run.stderr.splitlines()) == 1
    assert [path.read_bytes() for path in (scale.root / "dist").iterdir()] == [good]
    assert scale.build(ALL).compiled == []
    scale.assert_as_clean(ALL)


def test_two_builds_in_one_tree_take_turns(scale):
    with scale.start(ALL) as first, scale.start(ALL) as second:
        lines = sorted(build.communicate(timeout=120)[0].splitlines()[-1].split("; ")[1] for build in (first, second))
    assert lines == ["0 compiled, 4 reused", "4 compiled, 0 reused"]


def test_trees_share_a_cache_at_once(scale, tmp_path):
    scale.variables["cache"] = tmp_path / "cache"
    other, third = scale.copy(tmp_path / "other"), scale.copy(tmp_path / "third")
    with scale.start(ALL) as first, other.start(ALL) as second:
        assert [build.communicate(timeout=120)[1] for build in (first, second)] == ["", ""]
    assert third.build(ALL).compiled == []
    assert scale.archive().read_bytes() == other.archive().read_bytes() == third.archive().read_bytes()


def test_a_new_cache_is_given_what_was_built_before_it(scale, tmp_path):
    scale.build()
    scale.variables["cache"] = tmp_path / "cache"
    assert scale.build().compiled == []
    assert scale.copy(tmp_path / "other").build().compiled == []


@pytest.mark.parametrize(
    ("arguments", "most"), [(["-j1"], 1), (["-j3", "job_memory=1M"], 3), (["-j3", "job_memory=64T"], 1)]
)
def test_compilers_at_once_stay_within_the_job_count_and_memory(scale, tmp_path, arguments, most):
    running, log = tmp_path / "running", tmp_path / "log"
    running.mkdir()
    scale.wrap_compiler(f"touch {running}/$$; sleep 0.7; ls {running} | wc -l >> {log}; rm {running}/$$")
    scale.build(ALL, *arguments)
    assert min(most, 2) <= max(map(int, log.read_text().split())) <= most


def test_gc_bounds_a_store_by_age_and_size(scale):
    scale.build(ALL)
    store = scale.root / "build/store"
    old = stored_objects(scale)[0]
    os.utime(old, (0, time.time() - 3 * 86400))
    stranger = scale.write("build/store/00/notes.txt", "mine")
    assert cli("gc", scale.root / "build", "--max-age", "2d", "--json").json["removed"] == 1
    assert not old.exists()
    assert 0 < cli("gc", store, "--max-size", "12K", "--json").json["kept_bytes"] <= 12 * 1024
    assert cli("gc", store, "--max-size", "0", "--json").json["kept"] == 0
    assert stranger.exists()
    cli("gc", scale.root / "kernels", "--max-size", "0").refused("is not a store")
    cli("gc", store, "--max-age", "30").refused("no unit")
    assert len(scale.build(ALL, "version=2").compiled) == 4


def test_gc_is_safe_beside_a_running_build(scale):
    scale.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k")).build(ALL)
    good = scale.archive().read_bytes()
    shutil.rmtree(scale.root / "dist")
    scale.write("kernels/k/solver.yaml", "kernels: [{source: k.hip}] # again")
    with scale.start(ALL) as build:
        while build.poll() is None:
            assert cli("gc", scale.root / "build", "--max-size", "0").status == 0
            time.sleep(0.01)
        assert build.communicate()[1] == ""
    assert scale.archive().read_bytes() == good


def test_a_build_killed_as_it_starts_a_compiler_leaves_none_running(scale):
    scale.append(
        "SConstruct", "from kbake.execute.processes import Processes\nProcesses._tell_guardian = lambda *_: None\n"
    )
    log = scale.write("pids", "")
    scale.wrap_compiler(f"echo $$ >> {log}; sleep 600")
    with scale.start("-j1") as build:
        wait_for(log.read_text)
        build.kill()
    wait_for(lambda: not is_running(log.read_text().strip()))


@pytest.mark.parametrize("room", [0, 8, 40])
def test_a_disk_that_really_fills_up_is_one_error(scale, tmp_path, room):
    (disk := tmp_path / "disk").mkdir()
    command = " ".join(f"{name}={value}" for name, value in scale.variables.items())
    scons = f"{sys.executable} -m SCons -Q {command} build_dir={disk}/build"
    fill = f"head -c {room}K /dev/zero > {disk}/room; cat /dev/zero > {disk}/fill 2> /dev/null; rm {disk}/room"
    script = f"mount -t tmpfs -o size=2m tmpfs {disk} && {scons} > /dev/null && {{ {fill}; {scons} configs=all -j1; }}"
    if subprocess.run([needs.program("unshare"), "-rm", "true"], capture_output=True).returncode:
        needs.missing("user namespaces")
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script], cwd=scale.root, env=environment(), capture_output=True
    )
    (error,) = done.stderr.decode().splitlines()
    assert ("No space left on device" in error, done.returncode) == (True, 2)
    assert cli("verify", scale.root / "dist").status == 0


def test_a_header_that_appears_after_its_solver_has_compiled_is_seen_by_the_next_build(project):
    project.write("kernels/first/other.h", "")
    for name in "ab":
        project.write(f"kernels/second/{name}.h", "#define V 1\n")
        kernel = "kernels: [{source: k.hip, include: [../first, ../second]}]"
        project.solver(name, kernel, k_hip=hip(name, "V", f"#include <{name}.h>"))
    project.wrap_compiler('case $PWD in */b) [ -e ../first/a.h ] || echo "#define V 2" > ../first/a.h;; esac')
    project.build("-j1")
    assert project.build("-j1").report["compiled"] == 1
    project.assert_as_clean()


def test_a_copy_of_the_tree_uses_its_own_tools(project, tmp_path):
    project.script("tools/clang", f'exec {needs.zig()} clang -DV=1 "$@"')
    project.variables["clang"] = "tools/clang"
    project.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k", "V")).build()
    copy = project.copy(tmp_path / "copy")
    shutil.copytree(project.root / "build", copy.root / "build")
    copy.replace("tools/clang", "V=1", "V=2")
    assert copy.build().report["compiled"] == 1
    copy.assert_as_clean()
