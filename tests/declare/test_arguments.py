"""`arguments` and `args`, from the declaration to `kernel.args`."""

import pytest

import kbake
import planning
from harness import cli
from kbake.model.errors import DeclarationError
from nvidia_tools import for_nvidia
from rewriting import RELEASED, with_indexes

SOURCE = 'extern "C" __attribute__((global)) void k(char flag, float *x, short s, float alpha, void *w, int n) {}'
SOLVER = """\
problem: {n: int}
workspace: 4 * n
arguments: [x, alpha: float]
kernels:
  - source: k.hip
    args: [n > 1, x, -2, alpha, workspace, n]
"""
YAML = "kernels/s/solver.yaml"


@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
def test_the_layout_comes_from_the_object_and_a_wrong_one_fails_the_build(project, vendor):
    project = for_nvidia(project) if vendor == "nvidia" else project
    assert project.solver("s", SOLVER, k_hip=SOURCE).build().report["compiled"] == 1
    assert project.manifest(project.variables["arch"])["solvers"]["s"]["coverage"] == "complete"
    solution = project.open().select("s", problem={"n": 7})
    assert solution.arguments == ("x", "alpha")
    assert tuple(each[:7] for each in solution.kernels[0].args) == (
        ("n > 1", "expression", "int", 0, 1, 1, 1),
        ("x", "caller", "pointer", 8, 8, 1, None),
        ("-2", "expression", "int", 16, 2, 1, -2),
        ("alpha", "caller", "float", 20, 4, 1, None),
        ("workspace", "workspace", "pointer", 24, 8, 1, None),
        ("n", "expression", "int", 32, 4, 1, 7),
    )
    printed = cli("select", project.root / "dist", "s", "n=7", "--json").json
    assert printed["kernels"][0]["args"] == [each._asdict() for each in solution.kernels[0].args]
    with pytest.raises(kbake.NotApplicable, match="takes 'n', which is 4294967296, and its 4 bytes hold"):
        project.open().select("s", problem={"n": 2**32})

    project.replace(YAML, ", n]", "]")
    project.scons().refused("solver.yaml:6: kernels[0].args: found 5 items", "6 arguments, of 1, 8, 2, 4, 8, 4 bytes")
    project.write(YAML, SOLVER.replace("workspace, n", "n, workspace").replace("-2", "70000").replace(": float", ""))
    project.scons().refused(
        "argument 3, '70000', is 70000, and its 2 bytes hold -32768 to 65535",
        "argument 4, 'alpha', has 4 bytes in the object, and the type pointer has 8",
        "argument 6, 'workspace', has 4 bytes",
        "argument 5, 'n', is an integer, and the kernel takes a pointer there" if vendor == "amd" else "",
    )
    project.write(YAML, SOLVER.replace("-2", "-3"))
    assert project.build().report["compiled"] == 0
    assert project.open().select("s", problem={"n": 7}).kernels[0].args[2].value == -3


def test_a_structure_of_one_pointer_is_passed_as_the_bytes_that_it_is_declared_as(project):
    source = 'struct View { float *p; };\nextern "C" __attribute__((global)) void k(View v) { *v.p = 1; }\n'
    project.solver("s", "arguments: [v: bytes]\nkernels: [{source: k.hip, args: [v]}]", k_hip=source).build()
    assert [each.type for each in project.open().select("s").kernels[0].args] == ["bytes"]


def test_opencl_tells_the_types_of_its_scalars(project):
    declaration = "arguments: [a, b, c]\nkernels: [{source: k.cl, args: [a, b, c]}]"
    project.solver("s", declaration, k_cl="kernel void k(float a, int b, unsigned long c) {}").build()
    assert [each.type for each in project.open().select("s").kernels[0].args] == ["float", "signed", "unsigned"]
    project.write(YAML, "arguments: [b: float, c]\nkernels: [{source: k.cl, args: [1, b, c]}]")
    project.scons().refused("'1', is an integer, and the kernel takes a value of the type float", "declared as float")

    def lose_one(index):
        index["solver"]["kernels"][0]["args"].pop()

    with pytest.raises(kbake.ArchiveError, match="not those of its object"):
        kbake.open(with_indexes(project.archive(), project.root / "damaged.kbake", lose_one)).select("s")


@pytest.mark.parametrize(
    ("arguments", "kernel", "words"),
    [
        ("[out]", "args: [out, outt]", "'outt' is neither in `arguments` nor known to expressions; did you mean 'out'"),
        ("[out, spare]", "args: [out]", "no kernel takes 'spare'"),
        ("[out, out]", "args: [out]", "'out' is listed twice"),
        ("[stream]", "args: []", "'stream' is a keyword of launch"),
        ("[n]", "args: [n]", "expressions have the name 'n' too"),
        ("[out]", "grid: [1]", "this kernel needs `args`"),
        ("[]", "args: [workspace]", "declares no `workspace`"),
        ("[]", "args: [dtype]", "'dtype' can be text"),
        ("[]", "args: {n: n}", "write a list"),
        ("[alpha: flaot]", "args: [alpha]", "found 'flaot'; write pointer, int, signed"),
        ("['alpha:float']", "args: [alpha]", "with a space after the colon"),
    ],
)
def test_a_mistake_is_found_before_anything_compiles(arguments, kernel, words):
    declaration = f"problem: {{n: int, dtype: [a, b]}}\narguments: {arguments}\nkernels: [{{source: a.hip, {kernel}}}]"
    with pytest.raises(DeclarationError, match=words):
        planning.plan(declaration)


def test_a_triton_parameter_stands_for_its_own_name_unless_args_gives_another():
    def args(top, more=""):
        signature = "{k: '*fp16', M: i32, n: i32, scale: fp32}"
        kernel = f"{{source: a.hip, language: triton, entry: f, signature: {signature}, {more}}}"
        solver = planning.plan(f"problem: {{n: int, k: int}}\n{top}\nkernels: [{kernel}]").solver
        return list(solver.arguments), [(each.source, each.text) for each in solver.kernels[0].args]

    names, found = args("", "args: {M: k}")
    assert names == ["k", "scale"]
    assert found == [("caller", "k"), ("expression", "k"), ("expression", "n"), ("caller", "scale")]
    with pytest.raises(DeclarationError, match="nothing gives the parameter 'M' a value"):
        args("arguments: [x, scale]", "args: {k: x}")
    with pytest.raises(DeclarationError, match="'m' is not passed at launch; did you mean 'M'"):
        args("", "args: {m: 1}")


@pytest.mark.parametrize("order", [1, -1])
def test_one_kernels_pointer_does_not_take_a_field_away_from_anothers_scalar(order):
    types = {"'*fp16'": "caller", "i32": "expression"}
    kernels = [f"{{source: a.hip, language: triton, entry: f, signature: {{k: {each}}}}}" for each in types][::order]
    solver = planning.plan(f"problem: {{k: int}}\nkernels: [{', '.join(kernels)}]").solver
    assert [kernel.args[0].source for kernel in solver.kernels][::order] == list(types.values())


def test_a_problem_that_breaks_a_compiled_in_promise_is_not_applicable_so_coverage_stays_true(tmp_path):
    plan = planning.plan("problem: {n: int}\nkernels: [{source: a.hip, args: [n]}]")
    library = planning.packed(plan, tmp_path / "p.kbake", lambda code: {"args": [(0, 4, "signed", 16, "n")]})
    assert (plan.coverage.state, library.select("s", problem={"n": 32}).kernels[0].args[0].value) == ("complete", 32)
    for n, words in [(33, "was compiled to divide by 16"), (2**31, "hold -2147483648 to 2147483647")]:
        with pytest.raises(kbake.NotApplicable, match=words):
            library.select("s", problem={"n": n})


def test_an_archive_of_the_release_has_no_args():
    solution = kbake.open(RELEASED).select("scale", problem={"n": 1})
    assert (solution.arguments, solution.kernels[0].args) == ((), None)
