"""kbake as a part of SCons."""

import os
import pty
import subprocess
from itertools import takewhile

import pytest

from harness import cli, hip, wait_for


def test_each_target_is_listed_and_can_be_built_alone(scale):
    names = scale.names()
    assert [name.rpartition("-")[0] for name in names] == [f"scale.gfx90a.cu{n}.{f}" for f in "12" for n in (104, 110)]
    assert sorted(path.name for path in scale.root.iterdir()) == ["SConstruct", "kernels"]
    run = scale.build(names[3], "arch=")
    assert (run.compiled, run.report["targets"]) == (["scale 2"], 1)
    assert (scale.root / run.report["written"][0]).read_bytes().startswith(b"\x7fELF")
    assert not (scale.root / "dist").exists()
    assert scale.scons("-q", names[3]).status == 0
    assert scale.build(names[2]).compiled == []
    assert scale.build("compile").compiled == ["scale 1"]
    assert not (scale.root / "dist").exists()
    assert scale.build("package").report["ran"] == []
    assert [target["name"] for target in cli("list", scale.archive(), "--json").json] == names


def test_two_long_configs_that_differ_in_the_last_byte_get_distinct_short_names(project):
    rows = "arch,n,text\n" + "".join(f"gfx90a,{n},{'x' * 4095}{n}\n" for n in (1, 2))
    declaration = "problem: {n: int}\nparams: {text: str}\ndefault: {text: y}\nkernels: [{source: k.hip}]"
    project.solver("k", declaration, k_hip=hip("k"), tuning__t_csv=rows).variables["arch"] = "gfx90a:xnack-"
    names = project.names("num_cu=104")
    assert len(set(names)) == 3
    assert max(map(len, names)) < 100
    assert len(project.build("num_cu=104", *names).report["written"]) == 3


def test_clean_keeps_the_store_and_nothing_is_kept_elsewhere(scale, tmp_path):
    (home := tmp_path / "home").mkdir()
    folders = ["build_dir=../b $x", "dist_dir=../d"]
    scale.build(*folders, env={"HOME": home, "TMPDIR": home})
    assert sorted(path.name for path in scale.root.iterdir()) == ["SConstruct", "kernels"]
    assert not list(home.iterdir())
    scale.build("-c", "arch=", *folders)
    assert not list((tmp_path / "d").iterdir())
    assert "0 compiled, 2 reused; wrote /" in scale.build(*folders).stdout


def test_help_needs_no_arch(scale):
    assert "configs=" in scale.build("-h", "arch=").stdout
    assert not (scale.root / "build").exists()


def test_all_cores_are_used_unless_told_otherwise(scale):
    scale.append("SConstruct", "print('jobs', GetOption('num_jobs'))\n")
    assert f"jobs {len(os.sched_getaffinity(0))}\n" in scale.build("list").stdout
    assert "jobs 5\n" in scale.build("list", "-j5").stdout


def test_other_builders_can_take_the_archives(scale):
    scale.replace("SConstruct", "env.KernelPackage", "archives = env.KernelPackage")
    scale.append("SConstruct", "env.Command('copy', archives, 'cp $SOURCE $TARGET')\n")
    for bias in "12":
        scale.write("kernels/include/inner.h", f"#define BIAS {bias}\n")
        scale.build("copy")
        assert (scale.root / "copy").read_bytes() == scale.archive().read_bytes()
        assert "`copy' is up to date" in scale.build("copy").stdout


def test_inside_a_larger_build(scale):
    scale.write("gpu/SConscript", "Import('env')\nenv.KernelPackage('second', '2', standalone=False)\n")
    scale.write("gpu/kernels/k/solver.yaml", "kernels: [{source: k.hip}]")
    scale.write("gpu/kernels/k/k.hip", hip("k"))
    scale.replace("SConstruct", 'license="MIT"', "standalone=False")
    scale.append(
        "SConstruct",
        "SConscript('gpu/SConscript', exports='env', variant_dir='out', duplicate=False)\n"
        "Default(env.Command('host', [], 'touch $TARGET'))\nprint('jobs', GetOption('num_jobs'))\n",
    )
    assert "jobs 1\n" in scale.build("theirs=1").stdout
    assert scale.build("arch=").report["compiled"] == 0
    assert not (scale.root / "dist").exists()
    assert scale.build("second-package").compiled == ["k default"]
    assert scale.build("lib-package", "second-package").report["written"] == ["dist/lib-1.0-gfx90a.kbake"]
    assert scale.open(name="second").solvers == ("k",)
    name = next(line for line in scale.build("lib-list").stdout.splitlines() if line.startswith("lib-scale"))
    assert len(scale.build(name).report["written"]) == 1


@pytest.fixture
def two(scale):
    """The packages lib and lib-extra. Each has a solver named k, and lib has scale too."""
    for folder, value in (("kernels", "1"), ("extra", "2")):
        scale.write(f"{folder}/k/solver.yaml", "kernels: [{source: k.hip}]")
        scale.write(f"{folder}/k/k.hip", hip("k", value))
    scale.replace("SConstruct", 'license="MIT"', "standalone=False")
    scale.append("SConstruct", "extra = env.KernelPackage('lib-extra', '2', kernels='extra', standalone=False)\n")
    scale.append("SConstruct", "env.Command('copy', extra[0], 'cp $SOURCE $TARGET')\n")
    return scale


def test_two_packages_list_and_build_their_own_targets(two):
    first, second = (two.build(f"{name}-list").stdout.splitlines() for name in ("lib", "lib-extra"))
    assert (len(first), len(second)) == (6, 2)
    written = two.build(first[0], second[0]).report["written"]
    assert written == [f"build/targets/{name}/0.co" for name in (second[0], first[0])]
    assert len({(two.root / path).read_bytes() for path in written}) == 2
    two.build("-c", second[0])
    assert [(two.root / path).exists() for path in written] == [False, True]


def test_solver_has_to_suit_only_the_packages_that_are_built(two):
    assert two.build("lib-package", "solver=scale").compiled == ["scale 1", "scale 2"]
    for target in ("lib-extra-package", "copy"):
        two.scons(target, "solver=scale").refused("no extra/scale/solver.yaml")


def test_two_packages_cannot_share_a_name(two):
    two.replace("SConstruct", "'lib-extra'", "'lib'")
    two.scons("lib-package").refused("lib is declared twice")


def test_a_terminal_gets_a_bar_and_a_log_plain_lines(scale):
    ours, theirs = pty.openpty()
    with scale.start(stdout=theirs, stderr=subprocess.DEVNULL, env={"TERM": "xterm"}), open(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown = b""
        while b"reused" not in shown:
            shown += terminal.read(65536)
    assert "━".encode() in shown
    assert b"2/2" in shown
    assert b"] compiled" not in shown
    log = scale.build("configs=all").stdout
    assert "\x1b" not in log
    assert [line.split()[:2] for line in log.splitlines()[:2]] == [["[1/2]", "compiled"], ["[2/2]", "compiled"]]


def test_a_project_may_lie_under_any_folder_name(scale, tmp_path, clang):
    scale.variables["clang"] = clang
    scale.build()
    other = scale.copy(tmp_path / "feature%2Fx $HOME 'é' #1")
    other.build()
    assert other.archive().read_bytes() == scale.archive().read_bytes()


def test_a_file_or_folder_in_the_way_is_one_message(scale):
    scale.write("file", "")
    scale.scons("dist_dir=file").refused("cannot write", "dist_dir=")
    scale.write("dist/lib-1.0-gfx90a.kbake/inner", "")
    scale.scons().refused("cannot write", "dist_dir=")
    scale.scons("-c").refused("cannot write", "dist_dir=")


def test_an_archive_that_is_asked_for_by_path_needs_its_arch(scale):
    path = "dist/lib-1.0-gfx90a.kbake"
    assert scale.build(path).report["written"] == [path]
    for arch in ("", "gfx942"):
        scale.scons(path, f"arch={arch}").refused("add arch=gfx90a")


def test_a_bad_variable_replaces_the_last_report(scale):
    scale.build()
    assert scale.scons("-n", "configs=bad").report["compiled"] == 2
    report = scale.scons("configs=bad").refused("configs=bad").report
    assert (report["compiled"], len(report["errors"])) == (0, 1)


def test_what_would_be_passed_over_in_silence_is_named(scale):
    scale.write("kernels/scale/tuning.csv", "")
    scale.solver("group/deep", "")
    assert scale.build("compile", "shard=1/1").report["warnings"] == [
        "shard= has no cache= to write to, so its results stay in this build folder",
        "kernels/group/deep is not built, because it is nested; move it to kernels/deep",
        "kernels/scale/tuning.csv is not read as tuning; move it into kernels/scale/tuning/",
    ]
    assert "secret" not in scale.scons("cache=s3:/me:secret@bucket").refused("starts with s3://").output


def test_tables_under_a_name_that_is_not_read_are_named(project):
    unread = {
        "a/Problems.csv": "a/Problems.csv is not read as problems; rename it to problems.csv",
        "a/Tuning/gfx90a.csv": "a/Tuning is not read; put its files in tuning/, in lower case",
        "b/gfx90a.csv": "b/gfx90a.csv is not read as tuning; move it into kernels/b/tuning/",
        "b/problems.csv.txt": "b/problems.csv.txt is not read as problems; save it as problems.csv",
        "b/problems.xlsx": "b/problems.xlsx is not read as problems; save it as problems.csv",
        "b/problems/large.csv": "b/problems is not read; put its rows in problems.csv",
        "b/tuning.ods": "b/tuning.ods is not read as tuning; save it as CSV in kernels/b/tuning/",
        "c/problems (1).csv": "c/problems (1).csv is not read as problems; move its rows into problems.csv",
    }
    harmless = ("c/problems.csv", "c/problems.xlsx", "c/problems.h", "c/tuning/.keep", "c/tuning.xlsx", "c/tuning.py")
    for name in "abc":
        project.solver(name, "problem: {n: int}\nkernels: [{source: k.hip}]", k_hip=hip("k"))
    for path in (*unread, *harmless):
        project.write(f"kernels/{path}", "n\n1\n")
    assert set(project.build().report["warnings"]) == {f"kernels/{words}" for words in unread.values()}


def test_an_interactive_session_sees_edits_between_builds(scale):
    with scale.start("--interactive", stdin=subprocess.PIPE, stderr=subprocess.STDOUT) as shell:

        def build(options=""):
            shell.stdin.write(f"build {options}\nshell echo finished\n")
            shell.stdin.flush()
            return "".join(takewhile(lambda line: "finished" not in line, shell.stdout))

        assert "2 compiled" in build()
        assert "0 compiled" in build()
        scale.write("kernels/include/inner.h", "#error no\n")
        assert "error: no" in build()
        scale.write("kernels/include/inner.h", "#define BIAS 11\n")
        scale.solver("new", "kernels: [{source: k.hip}]", k_hip=hip("k"))
        assert build("-n").count("would compile") == 3
        assert "3 compiled" in build()
        assert "Traceback" not in shell.communicate("exit\n", timeout=60)[0]
    scale.assert_as_clean()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "kernls"),
        (("solver=scale", "clang=/no/clang"), "/no/clang"),
        (("arch=all", "clang=/no/clang"), "/no/clang"),
        (("arch=gfx99",), "unknown arch"),
        (("arch=sm_90", "format=kdb"), "AMD kernels only"),
    ],
)
def test_a_mistake_in_the_package_does_not_stop_an_unrelated_target(scale, arguments, words):
    scale.solver("typo", "kernls: []").append("SConstruct", "env.Command('host', [], 'touch $TARGET')\n")
    assert scale.build("host", *arguments).stderr == ""
    (scale.root / "host").unlink()
    scale.scons("-k", "package", "host", *arguments).refused(words)
    assert (scale.root / "host").exists()


def test_asking_for_one_archive_plans_only_its_arch(scale):
    scale.replace("kernels/scale/solver.yaml", "default:", "valid: [arch.name != 'gfx1100']\ndefault:")
    run = scale.build("arch=gfx90a,gfx942,gfx1100", "dist/lib-1.0-gfx942.kbake")
    assert (run.compiled, run.report["jobs"]) == (["scale 1"], 1)
    assert not scale.scons("arch=gfx90a,gfx1100").refused("gfx1100").compiled


def test_two_standalone_packages_share_the_plain_names(two):
    two.replace("SConstruct", ", standalone=False", "")
    names = sorted(two.names("num_cu=104"))
    assert [name.split(".")[0] for name in names] == ["k", "k", "scale", "scale"]
    assert two.build("num_cu=104", names[2]).compiled == ["scale 1"]
    written = two.build("num_cu=104", names[0]).report["written"]
    assert len({(two.root / path).read_bytes() for path in written}) == 2
    two.scons("num_cu=104", names[0][:-1]).refused("no target")
    assert two.build("solver=scale").report["written"] == ["dist/lib-1.0-gfx90a.kbake"]
    two.scons("solver=neither").refused("solver=neither")
    assert len(two.build().report["written"]) == 2


def test_the_process_keeps_its_own_signal_handling(scale):
    scale.append(
        "SConstruct", "import atexit, signal\natexit.register(lambda: print('fd', signal.set_wakeup_fd(-1)))\n"
    )
    assert "fd -1\n" in scale.build().stdout


def test_host_jobs_and_compiles_share_the_job_slots(scale, tmp_path):
    (running := tmp_path / "running").mkdir()
    count = f"touch {running}/$$; sleep 0.1; ls {running} | wc -l >> {tmp_path}/log; rm {running}/$$"
    scale.wrap_compiler(count)
    scale.append(
        "SConstruct", f"Default([env.Command(f'h{{n}}', [], '{scale.script('count', count)}') for n in range(4)])\n"
    )
    scale.build("configs=all", "-j1")
    assert (tmp_path / "log").read_text().split() == ["1"] * 8


def test_another_build_does_not_wait_for_the_interactive_prompt(scale):
    with scale.start("--interactive", stdin=subprocess.PIPE) as prompt:
        prompt.stdin.write("build\n")
        prompt.stdin.flush()
        wait_for((scale.root / "build/report.json").exists)
        with scale.start() as other:
            try:
                assert other.wait(60) == 0
            finally:
                prompt.communicate("exit\n")


def test_a_build_whose_reader_has_left_goes_on_without_a_traceback(scale):
    with scale.start() as process:
        process.stdout.close()
        assert "Traceback" not in process.stderr.read()
    assert scale.archive().exists()
