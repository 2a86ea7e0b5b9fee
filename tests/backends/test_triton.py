import json
import os
import py_compile
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import needs
from harness import REPOSITORY, Project, cli, opencl
from servers import Dask

FILL = """\
import triton
import triton.language as tl
{top}

@triton.jit
def fill(out, n, VALUE: tl.constexpr = 1):
    {body}
"""
STORE = "tl.store(out + tl.arange(0, 64), VALUE, tl.arange(0, 64) < n)"
SOLVER = """\
params: {value: [1, 2]}
default: {value: 1}
kernels:
  - source: fill.py
    entry: fill
    signature: {out: "*i32:16", n: i32}
    defines: {VALUE: "${value}"}
    grid: [1]
"""
HELPER = "import triton\n\n\n@triton.jit\ndef bias():\n    return 100\n"


def fill(body=STORE, top=""):
    return FILL.format(body=body, top=top)


def code(project, solver="fill", **options):
    return project.open().select(solver, problem={}, **options).kernels[0].code


@pytest.fixture
def project(tmp_path):
    """No other compiler is within its reach."""
    needs.module("triton")
    return Project(tmp_path / "project", {"arch": "gfx90a", "clang": "/nowhere"})


def test_the_examples_cover_every_problem_and_take_their_launch_from_triton(project, hip_runtime):
    shutil.copytree(REPOSITORY / "examples/triton/kernels", project.root / "kernels")
    # One variant of each, since a compile takes a second.
    project.replace("kernels/attention/solver.yaml", "[64, 128]\n  causal: [false, true]", "[64]\n  causal: [true]")
    project.replace("kernels/gemm/solver.yaml", "[fp16, fp32]", "[fp16]")
    project.replace("kernels/gemm/solver.yaml", "m <= 32", "m < 0")
    project.replace("kernels/gemm/solver.yaml", "if k % 16", "if n % 16")
    project.build("arch=gfx942,sm_90")
    hip_runtime.assert_loads("gfx942", project.archive("gfx942"))
    assert cli("verify", project.root / "dist").status == 0
    library = project.open()
    for arch, wave in (("gfx942", 64), ("sm_90", 32)):
        assert {each["coverage"] for each in project.manifest(arch)["solvers"].values()} == {"complete"}
        problems = [("gemm", {"dtype": "fp16", "m": 65, "n": n, "k": 32}) for n in (64, 63)]
        problems.append(("attention", {"head_dim": 64, "causal": True, "heads": 1, "length": 65}))
        kernels = [library.select(name, arch=arch, problem=problem).kernels[0] for name, problem in problems]
        assert len({kernel.code for kernel in kernels}) == 3
        for kernel in kernels:
            assert (kernel.grid, kernel.block) == ((2,), (4 * wave,))
            assert 4096 <= kernel.shared_bytes <= 65536
        pointers = [(name, "pointer", 8 * n, 16, None) for n, name in enumerate("abc")]
        sizes = [("m", "signed", 24, 1, 65), ("n", "signed", 28, 16, 64), ("k", "signed", 32, 16, 32)]
        scratch = [("0", "pointer", offset, 1, 0) for offset in (40, 48)]
        found = [(arg.name, arg.type, arg.offset, arg.divisor, arg.value) for arg in kernels[0].args]
        assert found == pointers + sizes + scratch


def test_an_object_is_what_triton_itself_makes(project, tmp_path):
    body = "tl.store(out + tl.arange(0, 1024), tl.sum(tl.load(out + tl.arange(0, 1024))) + VALUE + n)"
    project.solver("fill", SOLVER + "    options: [num_warps=2, maxnreg=64]\n", fill_py=fill(body)).build()
    program = """if True:
        import fill, json, triton
        from triton.backends.compiler import GPUTarget
        signature = {"out": "*i32", "n": "i32", "VALUE": "constexpr"}
        source = triton.compiler.ASTSource(fill.fill, signature, {"VALUE": 1}, {(0,): [["tt.divisibility", 16]]})
        made = triton.compile(source, target=GPUTarget("hip", "gfx90a", 64), options={"num_warps": 2})
        print(json.dumps([made.asm["hsaco"].hex(), made.metadata.shared]))"""
    variables = {**os.environ, "TRITON_CACHE_DIR": str(tmp_path / "cache"), "TRITON_DISABLE_LINE_INFO": "1"}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=project.root / "kernels/fill", env=variables)
    kernel = project.open().select("fill", problem={}).kernels[0]
    assert json.loads(printed) == [kernel.code.hex(), kernel.shared_bytes]
    assert kernel.block == (128,) and kernel.shared_bytes > 0


def test_what_a_source_imports_and_reads_is_tracked_without_its_comments(project, tmp_path):
    top = "from helper import bias\nMORE = tl.constexpr(int(open(__file__ + '.txt').read()))"
    source = fill(STORE.replace("VALUE", "VALUE + bias() + MORE"), top)
    project.solver("fill", SOLVER + "    include: [../shared]\n", fill_py=source).write("kernels/fill/fill.py.txt", "5")
    helper = project.write("kernels/shared/helper.py", HELPER)
    users = {"TRITON_CACHE_DIR": tmp_path / "cache", "TRITON_HOME": tmp_path / "cache"}
    project.build(env=users)
    assert not (tmp_path / "cache").exists() and not list(project.root.rglob("__pycache__"))
    seen = [code(project)]

    def rebuilt(reason, *arguments, **options):
        run = project.build("--debug=explain", *arguments, **options)
        assert (run.compiled, run.reasons) == (["fill 1"], {reason})
        assert reason in run.output and code(project) not in seen
        seen.append(code(project))

    project.write("kernels/fill/fill.py", b"\xef\xbb\xbf# A comment.\r\n" + source.replace("\n", "\r\n").encode())
    project.replace("kernels/shared/helper.py", "return", "# Another.\n    return")
    assert project.build().compiled == []
    before = helper.stat()
    project.replace("kernels/shared/helper.py", "100", "200")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    rebuilt("kernels/shared/helper.py changed")
    project.write("kernels/fill/fill.py.txt", "6")
    rebuilt("kernels/fill/fill.py.txt changed")
    project.write("kernels/fill/helper/__init__.py", HELPER.replace("100", "300"))
    rebuilt("kernels/fill/helper/__init__.py appeared")
    project.assert_as_clean()


def test_a_module_that_is_loaded_by_its_path_is_tracked_although_it_has_bytecode(project):
    top = """import importlib.util, os
spec = importlib.util.spec_from_file_location("sizes", os.path.dirname(__file__) + "/sizes.py")
spec.loader.exec_module(sizes := importlib.util.module_from_spec(spec))
SIZE = tl.constexpr(sizes.SIZE)"""
    project.solver("fill", SOLVER, fill_py=fill("tl.store(out, SIZE)", top), sizes_py="SIZE = 1\n")
    py_compile.compile(project.root / "kernels/fill/sizes.py")
    project.build()
    first = code(project)
    project.write("kernels/fill/sizes.py", "SIZE = 22\n")
    assert project.build().reasons == {"kernels/fill/sizes.py changed"}
    assert code(project) != first


def test_a_virtual_environment_inside_the_project_with_an_editable_triton(project):
    """Such a Triton has links for its back ends."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    (packages,) = project.root.glob(".venv/lib/*/site-packages")
    installed = Path(needs.module("triton").origin).parent
    shutil.copytree(installed, packages / "triton", copy_function=os.symlink)
    (packages / "triton/backends/amd").rename(project.root / "amd")
    (packages / "triton/backends/amd").symlink_to(project.root / "amd")
    for metadata in installed.parent.glob("triton-*-info"):
        (packages / metadata.name).symlink_to(metadata)
    (packages / "sizes.py").write_text("SIZE = 1\n")
    project.variables["triton"] = ".venv"
    project.solver("fill", SOLVER, fill_py=fill(top="import sizes")).build()
    paths = [each["path"] for each in project.manifest()["solvers"]["fill"]["sources"]]
    assert paths == ["external/sizes.py", "fill.py"]
    (project.root / "amd/compiler.py").unlink()
    project.write("amd/compiler.py", (installed / "backends/amd/compiler.py").read_bytes() + b"# An edit.\n")
    assert "Triton changed" in project.build("-n").stdout


def test_all_means_the_archs_that_triton_serves_and_needs_no_other_compiler(project):
    project.solver("fill", SOLVER, fill_py=fill())
    archs = {name.split(".")[1] for name in project.names("arch=all")}
    assert {"gfx90a", "gfx942", "gfx1100", "sm_80", "sm_90", "sm_100a"} <= archs
    assert not {"gfx900", "gfx11-generic", "sm_100"} & archs
    project.scons("arch=gfx900").refused("cannot compile for gfx900")


def test_tritons_variables_are_in_the_key_and_with_line_numbers_comments_are_too(project, tmp_path):
    project.solver("fill", SOLVER, fill_py=fill()).build()
    assert b"fill.py" not in code(project)
    lines = {"TRITON_DISABLE_LINE_INFO": "0", "TRITON_CACHE_DIR": tmp_path / "cache"}
    run = project.build(env=lines)
    assert (run.compiled, run.reasons) == (["fill 1"], {"the environment variable TRITON_DISABLE_LINE_INFO changed"})
    first = code(project)
    assert b"fill.py" in first and bytes(tmp_path) not in first and not (tmp_path / "cache").exists()
    project.write("kernels/fill/fill.py", "# A comment.\n" + fill())
    assert project.build(env=lines).compiled == ["fill 1"]
    assert code(project) != first


def test_a_comment_counts_where_the_source_can_see_its_position(project):
    sources = {
        "asserts": fill('tl.device_assert(n > 0, "empty")').replace("@triton.jit", "@triton.jit(debug=True)"),
        "line": fill("tl.store(out, LINE)", "import sys\nLINE = tl.constexpr(sys._getframe().f_lineno)"),
    }
    for name, source in sources.items():
        project.solver(name, SOLVER, fill_py=source)
    project.build("arch=sm_80")
    assert b"empty" in code(project, "asserts")
    first = code(project, "line")
    for name, source in sources.items():
        project.solver(name, SOLVER, fill_py="# A comment.\n" + source)
    assert project.build("arch=sm_80").compiled == ["asserts 1", "line 1"]
    assert code(project, "line") != first


def test_a_kernel_as_libraries_write_it(project):
    """It lies in a package, asks for the target, and has an autotuner, a type and a string among its constants."""
    source = """\
        import triton
        import triton.language as tl
        from ..target import PROCESSOR

        @triton.autotune([triton.Config({})], key=[])
        @triton.heuristics({})
        @triton.jit(repr=lambda _: "another_name")
        def fill(out, stride, TYPE: tl.constexpr, WORD: tl.constexpr, NDEBUG: tl.constexpr):
            tl.static_assert(PROCESSOR == "gfx90a")
            tl.static_assert(WORD == "relu" and NDEBUG == 7)
            tl.store(out + stride, tl.full((), 1.5, TYPE))
        """
    project.write("lib/ops/fill.py", source)
    for package in ("lib", "lib/ops"):
        project.write(f"{package}/__init__.py", "")
    target = (
        "import triton\nPROCESSOR = triton.language.constexpr(triton.runtime.driver.active.get_current_target().arch)"
    )
    project.write("lib/target.py", target)
    kernel = "source: ../../lib/ops/fill.py, entry: fill, signature: {out: '*fp32${promise}'}"
    constants = "defines: {stride: 1, TYPE: tl.float16, WORD: relu}"
    head = "problem: {n: int}\nlet: {promise: \"':16' if n % 16 == 0 else ''\"}\n"
    project.solver("fill", f"{head}kernels: [{{{kernel}, {constants}}}]")
    project.replace("SConstruct", 'license="MIT"', 'license="MIT", defines={"NDEBUG": 7, "UNUSED": 1}')
    project.variables["arch"] = "gfx90a:xnack-"
    project.replace("SConstruct", '"MIT"', '"MIT", maintainer="Kernel team <kernels@example.org>"')
    project.build("format=kbake,kdb,kpack,wheel,deb,rpm", "audit=all")
    (deb,), (rpm,) = (project.root.glob(f"dist/**/*gfx90a*.{suffix}") for suffix in ("deb", "rpm"))
    archive = next(project.root.glob("dist/*.kbake")).read_bytes()
    assert archive in subprocess.check_output(["dpkg-deb", "--fsys-tarfile", deb])
    assert archive in subprocess.check_output(["rpm2cpio", rpm])
    assert cli("verify", next(project.root.glob("dist/*.kbake"))).status == 0
    with closing(sqlite3.connect(next(project.root.glob("dist/*/*.kdb")))) as database:
        keys = sorted(args.split()[1] for (args,) in database.execute("SELECT kernel_args FROM kern_db"))
    assert keys == ["signature.out=*fp32", "signature.out=*fp32:16"]
    project.replace("lib/target.py", "().arch", "().backend")
    project.scons().refused("lib/ops/fill.py:9: tl.static_assert(PROCESSOR")


def test_jobs_share_a_worker_but_no_state_and_a_crash_or_a_hang_fails_only_its_job(project, tmp_path):
    top = f"""
with open({str(tmp_path / "imports")!r}, "a") as log:
    log.write("x")

@triton.constexpr_function
def checked(value):
    import os, time
    assert "SEEN" not in os.environ
    os.environ["SEEN"] = "1"
    if value == 3:
        os.kill(os.getpid(), 9)
    if value == 4:
        time.sleep(60)
    return value
"""
    project.solver("fill", SOLVER, fill_py=fill(STORE.replace("VALUE", "checked(VALUE)"), top))
    assert project.build("configs=all", "-j1").compiled == ["fill 1", "fill 2"]
    assert (tmp_path / "imports").read_text() == "x"
    project.replace("kernels/fill/solver.yaml", "[1, 2]", "[1, 2, 3, 5]")
    project.scons("configs=all", "-k", "-j2").refused("killed by signal 9")
    project.replace("kernels/fill/solver.yaml", "3, 5", "4, 5")
    project.scons("configs=all", "timeout=3").refused("stopped after 3 seconds")  # only the faulty job is left to run
    project.replace("kernels/fill/solver.yaml", "4, 5", "5")
    assert project.build("configs=all").compiled == []


def test_shards_a_cache_and_a_cluster_give_a_local_builds_bytes(project, tmp_path, monkeypatch):
    needs.module("distributed")
    top = f"from helper import bias\nimport os\nprint(os.getcwd(), file=open({str(tmp_path / 'folders')!r}, 'a'))"
    project.solver("fill", SOLVER, fill_py=fill(STORE.replace("VALUE", "VALUE + bias()"), top), helper_py=HELPER)
    project.variables |= {"configs": "all", "arch": "sm_80"}
    other = project.copy(tmp_path / "other")
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "0")
    cache = f"cache={tmp_path / 'cache'}"
    assert len(project.build("compile", "shard=1/2", cache).compiled) == 1
    with (
        Dask(tmp_path / "dask", variables={"PYTHONPATH": str(REPOSITORY / "site_scons")}) as dask,
        dask.worker("one", {"TRITON_DEFAULT_FP_FUSION": "1", "TRITON_DEBUG": "1"}),
    ):
        run = other.build(cache, f"cluster={dask.address}")
    assert (len(run.compiled), run.stderr) == (1, "")
    assert "/mirror/" in (tmp_path / "folders").read_text()
    assert project.build("audit=all", cache).compiled == []
    assert project.archive("sm_80").read_bytes() == other.archive("sm_80").read_bytes()


def test_mistakes_in_a_declaration(project):
    kernels = [
        ("{source: fill.py}", "needs `entry`"),
        ("{source: [fill.py, fill.py], entry: fill}", "has one source"),
        ("{source: fill.py, entry: fill, block: [64]}", "kernels[2].block: Triton decides `block`"),
        ("{source: fill.py, entry: fill, signature: {out: '*f16'}}", "did you mean 'fp16'?"),
        ("{source: fill.py, entry: fill, signature: {n: 'i32:1'}}", "move the parameter to `defines`"),
        ("{source: fill.py, entry: fill, signature: {n: 'fp32:16'}}", "only an integer or a pointer"),
        ("{source: fill.py, entry: fill, signature: {n: i32}, defines: {n: 1}}", "n is in `defines` too"),
        ("{source: fill.py, entry: fill, options: [-O3]}", "write NAME=VALUE"),
        ("{source: k.cl, signature: {n: i32}}", "only triton sources have `signature`"),
    ]
    declaration = "kernels:\n" + "".join(f"  - {kernel}\n" for kernel, _ in kernels)
    project.solver("fill", declaration, fill_py=fill(), k_cl=opencl("k"))
    project.scons().refused(*(words for _, words in kernels))


def test_mistakes_that_only_triton_can_find(project):
    late = "@triton.constexpr_function\ndef late():\n    import helper\n    return 1"
    cases = [
        (SOLVER.replace("entry: fill", "entry: fil"), fill(), "no @triton.jit function 'fil'; did you mean 'fill'?"),
        (SOLVER.replace("VALUE", "VALU"), fill(), "`defines` has 'VALU', which fill does not; did you mean 'VALUE'?"),
        (SOLVER.replace(", n: i32", ""), fill(), "the parameter n of fill is not declared"),
        (SOLVER + "    options: [num_warp=4]\n", fill(), "did you mean 'num_warps'?"),
        (SOLVER, fill(top="import absent"), "fill.py:3: import absent\nerror: ModuleNotFoundError"),
        (SOLVER, fill("tl.store(out, nonsense)"), "fill.py:7: tl.store(out, nonsense)"),
        (SOLVER + "    options: [launch_pdl=true]\n", fill(), "launch_pdl needs a special launch"),
        (SOLVER, fill("tl.store(out, late())", late), "helper.py is first read while the kernel compiles"),
    ]
    for number, (declaration, source, _) in enumerate(cases):
        project.solver(f"case{number}", declaration, fill_py=source, helper_py=HELPER)
    project.scons("-k", "arch=sm_90").refused(*(words for *_, words in cases))


def test_what_triton_cannot_serve_is_refused_and_other_solvers_need_no_triton(project, tmp_path):
    project.solver("fill", SOLVER, fill_py=fill()).solver("k", "kernels: [{source: k.cl}]", k_cl=opencl("k"))
    project.scons("solver=fill", "arch=sm_100").refused("use sm_100a")
    project.scons("solver=fill", "arch=gfx11-generic").refused("Triton has no generic targets")
    project.scons("solver=fill", "code_object_version=4").refused("Triton writes only version 5")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    project.variables |= {"triton": tmp_path / "bare", "clang": needs.zig()}
    project.scons().refused("it has no Triton", "`triton` extra")
    assert project.build("solver=k").compiled == ["k default"]
