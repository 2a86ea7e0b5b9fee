"""hipBLASLt's logic, which looks like Tensile's but means other things."""

import math

import pytest
import yaml

import needs
from harness import cli
from imported import finish, run_import, table, tree

SOLVER = "Cijk_Ailk_Bljk_HHS_BH"
PROBLEM_TYPE = {"TotalIndices": 4, "TLUA": True, "TLUB": False, "DataType": 4, "ComputeDataType": 0}
COMMON = {"MacroTile0": 16, "MacroTile1": 32, "NumThreads": 128, "WavefrontSize": 64, "GlobalSplitU": 1}
COMMON |= {"GlobalReadVectorWidthA": 1, "GlobalReadVectorWidthB": 8, "GlobalSplitUAlgorithm": "MultipleBuffer"}


def logic(solutions, sizes, kind="Equality", **problem_type):
    """`sizes` has M, N, batch and K for each solution in turn."""
    head = [{"MinimumRequiredVersion": "4.33.0"}, "name", "gfx90a", ["Device 0000"], PROBLEM_TYPE | problem_type]
    rows = [[list(size), [position, 0]] for position, size in enumerate(sizes)]
    body = [[COMMON | each for each in solutions], rows and [2, 3, 0, 1], rows]
    return [*head, *(item or None for item in body), None, None, "DeviceEfficiency", kind]


def save(project, data, folder="logic"):
    return project.write(f"{folder}/any_{SOLVER}.yaml", yaml.safe_dump(data))


def build(project, *arguments):
    finish(project)
    project.build(*arguments)
    kernels = project.open()
    return lambda m, n, batch, k: kernels.select(SOLVER, problem={"m": m, "n": n, "batch": batch, "k": k})


@pytest.fixture
def out(project):
    return project.root / "kernels"


def test_the_workspace_has_a_result_for_each_part_of_a_split(project, out):
    solutions = [
        {"_WorkspaceSizePerElemC": 4},
        {"_WorkspaceSizePerElemC": 4, "GlobalSplitU": 16},
        {"_WorkspaceSizePerElemC": 20, "GlobalSplitU": 5},  # outdated: the split is already multiplied in
        {"_WorkspaceSizePerElemC": 0, "GlobalSplitU": 2, "GlobalSplitUAlgorithm": "MultipleBufferSingleKernel"},
    ]
    sizes = [(40, 50, 3, k) for k in (1, 2, 3, 4)]
    run_import("tensile", out, save(project, logic(solutions, sizes)))
    select = build(project)
    assert [select(*size).workspace_bytes for size in sizes] == [0, 24000 * 16, 24000 * 5, 24000 * 2 + 3 * 2 * 2 * 4]


@pytest.mark.parametrize(
    ("problem_type", "whole", "split"),
    [
        ({"ComputeDataType": 1}, 0, 96000),
        ({"Gradient": True, "UseBias": 1, "BiasSrc": "B"}, 0, 48000 + 4 * 2 * 50),
        ({"Gradient": True, "UseBias": 1, "BiasSrc": "D"}, 24000, 48000),
        ({"OutputAmaxD": True}, 4 * 3 * 2 * 3, 48000 + 4 * 3 * 2 * 3),
    ],
)
def test_the_problem_type_changes_the_workspace(project, out, problem_type, whole, split):
    sizes = [(40, 50, 3, 1), (40, 50, 3, 2)]
    run_import("tensile", out, save(project, logic([{}, {"GlobalSplitU": 2}], sizes, **problem_type)))
    select = build(project)
    assert [select(*size).workspace_bytes for size in sizes] == [whole, split]


def test_each_librarys_solutions_keep_their_own_workspace_in_one_solver(project, out):
    tensile = logic([{}], [(10, 10, 1, 1)], None)
    tensile[5] = [{"GlobalSplitU": 4, "_WorkspaceSizePerElemC": 16}]
    hipblaslt = logic([{"GlobalSplitU": 2, "_WorkspaceSizePerElemC": 4}], [(10, 10, 1, 2)])
    run_import("tensile", out, save(project, tensile, "a"), save(project, hipblaslt, "b"))
    select = build(project)
    assert [select(10, 10, 1, k).workspace_bytes for k in (1, 2)] == [1600, 800]


def test_equality_needs_the_batch_and_a_load_must_fit(project, out):
    data = logic([{}, {"GlobalReadVectorWidthA": 8}, {"GlobalReadVectorWidthA": 16}], [(9, 2, 1, 9), (9, 2, 5, 9)] * 2)
    data[7][2:] = [[[9, 2, 7, 9], [2, 0]]]
    (file,) = run_import("tensile", out, save(project, data))["files"]
    assert file["left_out"] == {"its solution asserts other sizes": 1}
    select = build(project)
    assert [select(9, 2, batch, 9).origin for batch in (1, 2, 5, 7)] == ["tuned", "default", "tuned", "default"]
    assert select(10, 2, 1, 9).origin == "default"


def test_a_grid_point_that_its_solution_does_not_suit_is_kept_but_hides_no_other_row(project, out):
    solutions = [{"AssertFree0ElementMultiple": 8}, {"AssertFree0ElementMultiple": 4}, {}]
    path = save(project, logic(solutions, [(1, 1, 1, 1), (9, 9, 1, 9), (9, 9, 1, 9)], "GridBased"))
    assert run_import("tensile", out, path)["files"][0]["imported"] == 2
    multiples = {row["name"]: row["AssertFree0ElementMultiple"] for row in table(out / SOLVER / "instances.csv")}
    rows = table(out / SOLVER / "tuning/gfx90a.csv")
    assert [(row["m"], multiples[row["instance"]]) for row in rows] == [("1", "8"), ("9", "")]


@pytest.mark.parametrize("kind", ["FreeSize", "Prediction"])
def test_solutions_without_sizes_make_a_solver(project, out, kind):
    report = run_import("tensile", out, save(project, logic([{"AssertFree0ElementMultiple": 8}, {}], [], kind)))
    assert report["solvers"] == [{"name": SOLVER, "rows": 0, "instances": 2, "lacks": ["kernels", "default"]}]
    assert "configs=all" in report["notes"][0]
    assert build(project, "configs=all")(7, 7, 1, 7).origin == "default"
    assert len(project.open().candidates(SOLVER, problem={"m": 8, "n": 7, "batch": 1, "k": 7})) == 2


def test_the_newer_forms_with_a_default_solution_give_the_same_files(project, tmp_path, out):
    data = logic([{"GlobalSplitU": 2}], [(8, 8, 1, 8)])
    run_import("tensile", out, save(project, data))
    listed = [*data[:5], [{"GlobalSplitU": 2}], *data[6:], COMMON]
    keys = {2: "ArchitectureName", 4: "ProblemType", 5: "Solutions", 6: "IndexOrder", 7: "ExactLogic"}
    mapped = {key: listed[n] for n, key in (keys | {11: "LibraryType", 12: "DefaultSolution"}).items()}
    for name, form in (("listed", listed), ("mapped", mapped)):
        run_import("tensile", tmp_path / name, save(project, form))
        assert table(tmp_path / name / SOLVER / "instances.csv") == table(out / SOLVER / "instances.csv")
        assert {**tree(tmp_path / name), f"{SOLVER}/instances.csv": 0} == {**tree(out), f"{SOLVER}/instances.csv": 0}


def test_a_workspace_that_cannot_be_known_or_that_is_declared_otherwise_gets_a_note(project, out):
    path = save(project, logic([{"StreamK": 3, "GlobalSplitU": 0}, {"GlobalSplitU": -1}], [(8, 8, 1, 8)]))
    stream_k, automatic = run_import("tensile", out, path)["notes"]
    assert "Stream-K" in stream_k
    assert "GlobalSplitU is -1" in automatic
    project.replace(f"kernels/{SOLVER}/solver.yaml", "4 * instance.GlobalSplitU", "4")
    assert "calls for\nworkspace: 0 if" in run_import("tensile", out, path)["notes"][2]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: [*data[:11], "Range"], "does not know logic of the type 'Range'"),
        (lambda data: data[:11], "cut short before its type"),
        (lambda data: [*data, None, "More"], "no form of logic with these 14 items"),
        (lambda data: [*data[:6], [0, 1, 2, 3], *data[7:]], "index order"),
    ],
)
def test_an_unknown_form_is_refused(project, out, change, cause):
    path = save(project, change(logic([{}], [(8, 8, 1, 8)])))
    cli("import", "tensile", path, "-o", out).refused(str(path), cause)
    assert not out.exists()


def test_select_returns_every_real_files_solutions_with_their_workspace(project, out):
    folder = needs.shared_data() / "hipblaslt"
    assert len(run_import("tensile", out, folder)["solvers"]) == 3
    finish(project)
    project.build("arch=gfx942")
    for path in folder.rglob("*.yaml"):
        data, solver = yaml.safe_load(path.read_text()), path.stem.partition("_")[2]
        names = {row["name"]: row["SolutionNameMin"] for row in table(out / solver / "instances.csv")}
        assert len(names) == len(data[5])
        for (m, n, batch, k), (position, _) in data[7] or []:
            source, problem = data[5][position], {"m": m, "n": n, "batch": batch, "k": k}
            element, _, split = source["WorkspaceCheck"]
            workspace = element * split * m * n * batch if split > 1 else 0
            if split > 1 and source["_GlobalAccumulation"] == "MultipleBufferSingleKernel":
                tiles = math.ceil(m / source["MacroTile0"]) * math.ceil(n / source["MacroTile1"])
                workspace += 4 * tiles * source["NumThreads"] // 64
            found = project.open().select(solver, problem=problem)
            assert (found.origin, found.workspace_bytes) == ("tuned", workspace)
            assert names[found.config["instance"]] == source["SolutionNameMin"]
            assert project.open().select(solver, problem=problem | {"batch": batch + 1}).origin == "default"
