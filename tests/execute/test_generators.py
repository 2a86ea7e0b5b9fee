"""`generator:` runs a command, and what it prints is compiled."""

import glob
import os
import py_compile
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

import needs
from harness import REPOSITORY, assembly, cli, hip, opencl
from kbake.execute.generator_files import matching
from nvidia_tools import for_nvidia

ALL = "configs=all"
SOLVER = """\
params:
  tile: [1, 2, 3]
default: {tile: 1}
kernels:
  - source: gemm.s
    entry: gemm
    generator:
      command: [python3, write_gemm.py, "--tile=${tile}"]
      inputs: [write_gemm.py, "templates/*"]
"""
SCRIPT = """\
import glob, sys

tile = int(sys.argv[1].partition("=")[2])
with open(LOG, "a") as log:
    log.write(str(tile))
nops = {1: 1, 2: 2, 3: 3}[tile]
print("".join(open(path).read() for path in sorted(glob.glob("templates/*"))).replace("BODY", f"s_nop {nops}"))
"""
SCRIPT_PATH = "kernels/gemm/write_gemm.py"


@pytest.fixture
def gemm(project, tmp_path):
    """`runs()` gives the tiles that the generator has run for since the last call."""
    log = tmp_path / "runs"
    log.touch()

    def runs():
        tiles = "".join(sorted(log.read_text()))
        log.write_text("")
        return tiles

    project.runs = runs
    script = SCRIPT.replace("LOG", repr(str(log)))
    return project.solver("gemm", SOLVER, write_gemm_py=script, templates__kernel_in=assembly("gemm", "BODY"))


def printing(project, command, source="k.s", more="", **files):
    return project.solver("k", f"kernels:\n- source: {source}\n  generator: {{command: {command}}}\n{more}", **files)


def test_an_edit_that_changes_one_output_compiles_one_job(gemm):
    assert (len(gemm.build(ALL).compiled), gemm.runs()) == (3, "123")
    assert (gemm.build(ALL).report["ran"], gemm.runs()) == ([], "")
    gemm.append(SCRIPT_PATH, "# a comment\n")
    assert (gemm.build(ALL).compiled, gemm.runs()) == ([], "123")
    gemm.replace(SCRIPT_PATH, "2: 2", "2: 7")
    run = gemm.build(ALL, "--debug=explain")
    assert (run.compiled, gemm.runs()) == (["gemm 2"], "123")
    assert f"(kernels/gemm/gemm.s) because {SCRIPT_PATH} changed" in run.output


def test_it_runs_once_for_all_archs_and_defines_and_later_builds(gemm):
    gemm.replace("kernels/gemm/solver.yaml", "[1, 2, 3]\ndefault: {", "[1, 2]\n  pad: [0, 1]\ndefault: {pad: 0, ")
    gemm.append("kernels/gemm/solver.yaml", "    defines: {PAD: '${pad}'}\n")
    assert (len(gemm.build(ALL, "arch=gfx90a,gfx942", "-j4").compiled), gemm.runs()) == (8, "12")
    assert (len(gemm.build("arch=gfx950").compiled), gemm.runs()) == (1, "")


def test_files_that_come_to_match_a_pattern_or_cease_to_are_noticed(gemm):
    gemm.build()
    first = gemm.archive().read_bytes()
    extra = gemm.write("kernels/gemm/templates/more.in", ".text\ns_nop 5\n")
    run = gemm.build()
    assert (run.compiled, run.reasons) == (["gemm 1"], {"kernels/gemm/templates changed"})
    extra.unlink()
    assert (gemm.build().compiled, gemm.runs()) == ([], "11")
    assert gemm.archive().read_bytes() == first


@pytest.mark.parametrize("command", ["[say, k.in]", "[./by_env]", "[env, A=1, say, k.in]"])
def test_the_program_and_its_interpreter_are_tracked_wherever_path_finds_them(project, command):
    def say(folder, nops):
        project.script(f"{folder}/say", f"sed 's/BODY/s_nop {nops}/' k.in")

    def build(*folders):
        return project.build(env={"PATH": ":".join([*(f"{project.root}/{each}" for each in folders), os.defpath])})

    printing(project, command, k_in=assembly("k", "BODY"))
    project.write("kernels/k/by_env", "#!/usr/bin/env say\n").chmod(0o755)
    say("late", 1), say("other", 4)
    build("early", "late")
    for folder, nops, verb in (("late", 2, "changed"), ("early", 3, "appeared")):
        say(folder, nops)
        run = build("early", "late")
        assert (run.compiled, run.reasons) == (["k default"], {f"{project.root}/{folder}/say {verb}"})
    run = build("other")
    assert (run.compiled, run.reasons) == (["k default"], {"PATH or another variable that its generator gets changed"})


def test_a_file_that_an_argument_names_may_appear_later_and_standard_output_is_no_input(project, tmp_path):
    command = """[sh, -c, 'cat "$0" k.in > "$1"; true', local.inc, /dev/stdout]"""
    printing(project, command, k_in=assembly("k"))
    for _ in range(2):
        with open(tmp_path / "log", "a") as log:
            run = project.build(stdout=log)
    assert run.compiled == []
    project.write("kernels/k/local.inc", ".text\ns_nop 5\n")
    run = project.build()
    assert (run.compiled, run.reasons) == (["k default"], {"kernels/k/local.inc appeared"})


def test_a_library_of_the_program_is_tracked(project):
    def library(value):
        source = f'#include <stdio.h>\nvoid say(void) {{ puts("{opencl("k", value).strip()}"); }}\n'
        subprocess.run([*cc, "-shared", "-fPIC", "-o", "libsay.so"], input=source, cwd=folder, text=True, check=True)

    cc, folder = [needs.program("gcc"), "-x", "c", "-"], printing(project, "[./say]", "k.cl").root / "kernels/k"
    library(1)
    program = [*cc, "-L.", "-lsay", "-Wl,-rpath,$ORIGIN", "-o", "say"]
    subprocess.run(program, input="void say(void); int main() { say(); }", cwd=folder, text=True, check=True)
    project.build()
    library(2)
    assert project.build().compiled == ["k default"]


def test_a_generated_source_finds_its_headers_and_holds_no_path(project, tmp_path):
    source = hip("k", "BIAS + __FILE__[*out]", '#include "bias.h"')
    printing(project, "[cat, k.in]", "k.hip", "  options: [-g]", k_in=source, bias_h="#define BIAS 1\n").build()
    project.write("kernels/k/bias.h", "#define BIAS 2\n")
    assert project.build().reasons == {"kernels/k/bias.h changed"}
    project.append("kernels/k/k.in", "// a file that is named in the command is an input\n")
    assert project.build().reasons == {"kernels/k/k.in changed"}
    assert project.build().compiled == []
    project.assert_as_clean(f"build_dir={tmp_path / 'far/away'}")
    assert [each["path"] for each in project.manifest()["solvers"]["k"]["sources"]] == ["bias.h", "k.in"]


def test_mlir_and_cuda_can_be_printed(project):
    shutil.copy(REPOSITORY / "examples/mlir/kernels/scale/scale.mlir", project.write("kernels/k/k.in", ""))
    printing(project, "[cat, k.in]", "k.mlir").scons(f"mlir={needs.program('mlir-opt-22')}").refused("printed ${")
    printing(project, """[sed, 's/[$][{][^}]*}/1/g', k.in]""", "k.mlir").build(f"mlir={needs.program('mlir-opt-22')}")
    printing(for_nvidia(project), "[cat, k.in]", "k.cu", k_in=hip("k")).build()
    assert cli("verify", project.root / "dist").status == 0


@pytest.mark.parametrize("source", ["k.cu", "[first.cu, k.cu]"])
def test_nvrtc_keeps_the_folder_of_a_printed_source_out_of_the_object(project, source):
    files = {"k_in": hip("k", "__FILE__[*out] + __LINE__"), "first_cu": "struct Unused;\n"}
    printing(for_nvidia(project), "[cat, k.in]", source, **files).build()
    code = project.open().select("k", problem={}).kernels[0].code
    assert b"k.cu" in code and b"scratch/" not in code
    if "first" in source:
        project.write("kernels/k/first.cu", "#error seen\n")
        project.scons().refused("seen")


def test_triton_can_be_printed(project):
    needs.module("triton")
    source = "import triton\nimport triton.language as tl\nfrom bias import BIAS\n\n@triton.jit\ndef k(out):\n"
    files = {"k_in": f"{source}    tl.store(out, BIAS)\n", "bias_py": "import triton.language as tl\n"}
    files["bias_py"] += "BIAS = tl.constexpr(1)\n"
    printing(project, "[cat, k.in]", "k.py", "  entry: k\n  signature: {out: '*i32'}", **files).build()
    assert project.build().compiled == []
    assert [each["path"] for each in project.manifest()["solvers"]["k"]["sources"]] == ["bias.py", "k.in"]


def test_a_candidate_that_was_left_out_comes_back_when_its_generator_is_mended(gemm):
    gemm.append("kernels/gemm/solver.yaml", "failed_candidates: skip\n")
    gemm.replace(SCRIPT_PATH, "3: 3", "3: '3 +'")
    assert gemm.build(ALL).compiled == ["gemm 1", "gemm 2"]
    gemm.runs()
    assert (gemm.build(ALL).report["ran"], gemm.runs()) == ([], "")
    gemm.replace(SCRIPT_PATH, "'3 +'", "3")
    assert gemm.build(ALL).compiled == ["gemm 3"]


def test_shards_and_a_cache_share_objects_whatever_printed_them(gemm, tmp_path):
    cache = f"cache={tmp_path / 'cache'}"
    for shard, tiles in (("1/2", "13"), ("2/2", "2")):
        gemm.copy(tmp_path / shard / "checkout").build("compile", ALL, cache, f"shard={shard}")
        assert gemm.runs() == tiles
    gemm.append(SCRIPT_PATH, "# another version\n")
    assert gemm.build(ALL, cache).compiled == []


def test_each_output_has_its_own_entry_in_a_kernel_db_and_a_kpack(gemm):
    needs.program("dpkg-deb"), needs.program("rpmbuild")
    gemm.replace("SConstruct", '"MIT"', '"MIT", maintainer="Kernel team <kernels@example.org>"')
    gemm.build(ALL, "format=kbake,kdb,kpack,wheel,deb,rpm")
    (kdb,) = gemm.root.glob("dist/*/*.kdb")
    with closing(sqlite3.connect(kdb)) as database:
        keys = database.execute("SELECT kernel_name, kernel_args FROM kern_db ORDER BY 2").fetchall()
    assert keys == [("gemm.s.o", f"python3 write_gemm.py --tile={tile} -mcpu=gfx90a") for tile in (1, 2, 3)]
    assert cli("verify", gemm.root / "dist").status == 0


def test_a_generator_that_cannot_be_observed_and_has_no_inputs_runs_in_every_build(project):
    printing(project, "[sh, -c, 'cat secret']").write("kernels/k/secret", assembly("k"))
    project.build()
    assert project.build().compiled == []
    project.write("kernels/k/secret", assembly("k", "s_nop 3"))
    assert project.build().compiled == ["k default"]


@pytest.mark.parametrize(
    ("command", "value", "name", "content"),
    [
        ("python3, gen.py", "__import__('table').VALUE", "table.py", "VALUE = 2\n"),
        ("python3, -m, gen", "__import__('table').VALUE", "table.py", "VALUE = 2\n"),
        ("./gen.py", "__import__('table').VALUE", "table/__init__.py", "VALUE = 2\n"),
        ("python3, gen.py", "os.path.exists('flag')", "flag", ""),
        ("python3, gen.py", "pathlib.Path('folder').is_dir()", "folder/file", ""),
        ("python3, gen.py", "len(glob.glob('parts/**', recursive=True))", "parts/a/b", ""),
        ("python3, gen.py", "os.path.getsize('table.py')", "table.py", "VALUE = 22\n"),
        ("python3, gen.py", "bool(importlib.util.find_spec('bare'))", "bare/data", ""),
        ("python3, -I, gen.py", "open('table.py').read()[-2]", "table.py", "VALUE = 2\n"),
        ("python3, gen.py", "os.popen('cat table.py').read()[-2]", "table.py", "VALUE = 2\n"),
    ],
)
def test_what_a_python_generator_learns_from_files_needs_no_list(project, command, value, name, content):
    script = "#!/usr/bin/env python3\nimport glob, importlib.util, os, pathlib\n"
    script += f"print({opencl('k', 'VALUE')!r}.replace('VALUE', str(int({value}))))\n"
    printing(project, f"[{command}]", "k.cl", gen_py=script, table_py="VALUE = 1\n")
    (project.root / "kernels/k/gen.py").chmod(0o755)
    py_compile.compile(table := project.root / "kernels/k/table.py")
    before = table.stat()
    project.build()
    project.write("kernels/k/notes.txt", "")
    is_observed = "-I" not in command and "popen" not in value
    assert (project.build().report["ran"] == []) == is_observed
    project.write(f"kernels/k/{name}", content)
    os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))  # so that Python would trust the bytecode
    assert project.build().compiled == ["k default"]


def test_a_copied_project_is_observed_again(project, tmp_path):
    script = f"import table\nprint({opencl('k', 'VALUE')!r}.replace('VALUE', table.VALUE))\n"
    printing(project, "[python3, gen.py]", "k.cl", gen_py=script).write("lib/table.py", "VALUE = '1'\n")
    options = {"env": {"PYTHONPATH": f"{REPOSITORY}/site_scons:{project.root}/lib"}}
    project.build("pass_env=PYTHONPATH", **options)
    original, project.root = project.root, shutil.copytree(project.root, tmp_path / "copy")
    assert project.build("pass_env=PYTHONPATH", **options).compiled == []
    (original / "lib/table.py").write_text("VALUE = '2'\n")
    assert project.build("pass_env=PYTHONPATH", **options).compiled == ["k default"]


def test_an_audit_runs_the_generator_again_and_so_finds_an_undeclared_input(project):
    printing(project, "[sh, -c, 'cat secret'], inputs: [solver.yaml]").write("kernels/k/secret", assembly("k"))
    assert project.build("audit=all").report["audited"] == 1
    project.write("kernels/k/secret", assembly("k", "s_nop 3"))
    project.scons("audit=all").refused("1 difference")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("[sh, -c, 'echo no such tile >&2; exit 3']", "the generator sh exited with status 3\nno such tile"),
        ("[sh, -c, 'echo no such tile; exit 3']", "status 3\nno such tile"),
        ("[sh, -c, 'echo waiting >&2; sleep 60']", "after 2 seconds; raise timeout= if it needs longer\nwaiting"),
        ("[sh, -c, 'echo; echo wrote k.s >&2']", "must write the source to its standard output\nwrote k.s"),
        ("[echo, nonsense]", "\nk.s:1:1: error"),
        ("[gen.py]", "write ./gen.py"),
        ("[./gen.py]", "make it executable"),
        ("[python3 gen.py]", "each argument as an item"),
        ("python3 gen.py", "solver.yaml:3: kernels[0].generator.command"),
        ("[cat, '>', k.s]", "no shell reads this >"),
        ("[cat], inputs: [gen.pi]", "solver.yaml:3: kernels[0].generator: no input 'gen.pi'"),
        ("[sh, -c, 'cat gen.py; touch new.in'], inputs: ['*.in']", "new.in changed during the build"),
    ],
)
def test_mistakes(project, command, words):
    limit = ["timeout=2"] if "sleep" in command else []
    printing(project, command, gen_py="print()").scons(*limit).refused(words)


def test_a_failed_compile_can_be_repeated_and_a_warning_is_shown_once(gemm, tmp_path):
    gemm.append(SCRIPT_PATH, "print('.warning \"odd\"'); print('take care', file=sys.stderr)\n")
    run = gemm.build("arch=gfx90a,gfx942")
    assert (run.stderr.count("take care"), run.stderr.count("gemm.s:"), "scratch" in run.stderr) == (1, 2, False)
    gemm.append(SCRIPT_PATH, "print('s_nonsense')\n")
    (failed,) = gemm.scons(env={"TMPDIR": tmp_path}).report["failed"]
    assert "s_nonsense" in subprocess.run(failed["command"], shell=True, capture_output=True, text=True).stderr


@pytest.mark.parametrize("seed", range(5))
def test_patterns_match_what_the_standard_library_finds(tmp_path, seed):
    chance = random.Random(seed)
    for _ in range(40):
        path = tmp_path.joinpath(*chance.choices(["a", "b", "ab", ".h"], k=chance.randrange(3)))
        path.mkdir(parents=True, exist_ok=True)
        (path / chance.choice(["x.in", "y.in", "x.py", ".x.in"])).touch()

    def names(folder):
        return sorted(os.listdir(tmp_path / folder)) if (tmp_path / folder).is_dir() else []

    def files(paths):
        return {path for path in paths if (tmp_path / path).is_file()}

    for _ in range(40):
        folders = chance.choices(["a", "*", "**", "?b", "[ab]", ".h"], k=chance.randrange(3))
        pattern = "/".join([*folders, chance.choice(["*", "*.in", "x.*", ".*", "a"])])
        expected = [
            path for each in (pattern, f"{pattern}/**") for path in glob.glob(each, root_dir=tmp_path, recursive=True)
        ]
        assert files(matching(names, [pattern])) == files(path for path in expected if not path.endswith("/")), pattern
