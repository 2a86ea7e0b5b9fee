import bz2

import pytest
import yaml

import needs
from harness import Project, cli
from imported import KERNELS, finish, run_import, table, tree

SOLVER = "Cijk_Ailk_Bljk_SB"


def solution(tile, **more):
    return {"SolutionNameMin": f"{SOLVER}_MT{tile}", "MacroTile0": tile, "ProblemType": {"DataType": 0}, **more}


def logic(hardware, solutions, sizes, distance=None):
    """`sizes` has (M, N, batch, K, position, speed)."""
    rows = [[list(row[:-2]), list(row[-2:])] for row in sizes]
    head = [{"MinimumRequiredVersion": "4.33.0"}, "name", hardware, ["Device 0000"], {"TotalIndices": 4, "TLUA": True}]
    tail = [None, "DeviceEfficiency", None, distance] if distance else []
    return yaml.safe_dump([*head, solutions, [2, 3, 0, 1], rows, None, *tail], default_flow_style=None)


SMALL = logic(
    "gfx90a", [solution(16, Valid=True), solution(32)], [(8, 8, 1, 8, 0, 1.5), (64, 64, 1, 64, 1, 2.5)], "Equality"
)


@pytest.fixture
def out(project):
    return project.root / "kernels"


def write(project, folder, *arguments):
    return project.write(f"logic/{folder}/any_{SOLVER}.yaml", logic(*arguments))


def build(project):
    """Gives a function from a size to the origin and the tile that are selected."""
    finish(project, KERNELS + "    defines:\n      VALUE: ${instance.MacroTile0}\n")
    project.build()
    tiles = {row["name"]: int(row["MacroTile0"]) for row in table(project.root / f"kernels/{SOLVER}/instances.csv")}

    def select(m, n, batch, k, num_cu=110):
        found = project.open().select(SOLVER, num_cu=num_cu, problem={"m": m, "n": n, "batch": batch, "k": k})
        return found.origin, tiles[found.config["instance"]]

    return select


def test_cu_counts_come_first_and_the_fallback_last(project, out):
    project.write(f"logic/a/any_{SOLVER}.yaml.bz2", bz2.compress(SMALL.encode()))
    write(project, "b", {"Architecture": "gfx90a", "CUCount": 104}, [solution(48)], [(8, 8, 1, 8, 0, 1)], "Equality")
    fallbacks = [solution(1), solution(2), solution(3, AssertFree0ElementMultiple=4)]
    write(project, "hip", "fallback", fallbacks, [(5, 5, 1, 5, 0, 1), (6, 6, 1, 6, 1, 2), (12, 7, 1, 7, 2, 3)])
    report = run_import("tensile", out, project.root / "logic")
    assert [file["imported"] for file in report["files"]] == [2, 1, 3]
    assert report["solvers"] == [{"name": SOLVER, "rows": 3, "instances": 6, "lacks": ["kernels"]}]
    select = build(project)
    assert select(8, 8, 1, 8) == ("tuned", 16)
    assert select(8, 8, 1, 8, num_cu=104) == ("tuned", 48)
    assert select(64, 64, 1, 64, num_cu=104) == ("tuned", 32)
    assert select(8, 8, 2, 8) == ("default", 2)
    assert select(5, 5, 1, 5) == ("default", 1)
    assert select(12, 7, 1, 7) == ("default", 3)


def test_the_nearest_size_is_one_whose_solution_serves_the_problem(project, out):
    solutions = [
        solution(16, AssertSummationElementMultiple=8, AssertSizeLessThan={0: 200, 1: -1}, GlobalLoadVectorWidthA=4),
        solution(32, _WorkspaceSizePerElemC=4),
        solution(64),
    ]
    sizes = [(100, 100, 2, 96, 2, 1), (100, 100, 1, 96, 0, 9), (900, 900, 1, 900, 1, 5)]
    run_import("tensile", out, write(project, "a", "gfx90a", solutions, sizes))
    select = build(project)
    assert select(100, 100, 1, 96) == ("tuned", 16)
    assert select(100, 100, 2, 96) == ("tuned", 64)
    assert select(110, 300, 7, 104) == ("nearest", 16)
    for unserved in ((110, 100, 1, 97), (200, 100, 1, 96), (3, 100, 1, 96)):
        assert select(*unserved) == ("nearest", 32)
    assert project.open().select(SOLVER, problem={"m": 800, "n": 700, "batch": 3, "k": 900}).workspace_bytes == 6720000


@pytest.mark.parametrize(
    ("distance", "written", "notes"),
    [("Manhattan", "manhattan", 0), ("Ratio", "ratio", 0), ("GridBased", "euclidean", 1), ("Equality", None, 0)],
)
def test_distances(project, out, distance, written, notes):
    report = run_import("tensile", out, write(project, "a", "gfx90a", [solution(1)], [(1, 1, 1, 1, 0, 1)], distance))
    nearest = yaml.safe_load((out / SOLVER / "solver.yaml").read_text()).get("nearest")
    assert nearest == (written and {"fields": ["m", "n", "k"], "distance": written})
    assert len(report["notes"]) == notes


def test_lists_and_maps_become_columns_and_namesakes_stay_apart(project, out):
    solutions = [solution(8, WorkGroup=[16, 4], **{"1LDSBuffer": 1}), solution(8, AssertSizeEqual={2: 1}, X=None)]
    run_import("tensile", out, write(project, "a", "gfx90a", solutions, [(8, 8, 1, 8, 0, 1)]))
    rows = sorted(table(out / SOLVER / "instances.csv"), key=lambda row: row["WorkGroup_0"])
    assert len({row.pop("name") for row in rows}) == 2
    shared = {"SolutionNameMin": f"{SOLVER}_MT8", "MacroTile0": "8"}
    assert [{column: cell for column, cell in row.items() if cell} for row in rows] == [
        {**shared, "AssertSizeEqual_2": "1"},
        {**shared, "WorkGroup_0": "16", "WorkGroup_1": "4", "_1LDSBuffer": "1"},
    ]


def test_a_value_that_a_table_would_refuse_is_quoted(project, out):
    path = write(project, "a", "fallback", [solution(16, Scale=1.0)], [(8, 8, 1, 8, 0, 1)])
    run_import("tensile", out, path)
    assert table(out / SOLVER / "instances.csv")[0]["Scale"] == "'1.0'"
    assert build(project)(8, 8, 1, 8) == ("default", 16)


def test_every_row_is_imported_or_counted(project, out):
    sizes = [(8, 8, 1, 8, 0, 1), (8, 8, 1, 8, 9, 9, 9, 9, 1, 2), (9, 8, 1, 8, 1, 1), (7, 7, 1, 7, 2, 1), (8, 8, 0, 1)]
    path = write(project, "a", "gfx90a", [solution(1), solution(2, AssertFree0ElementMultiple=2)], sizes, "Equality")
    (report,) = run_import("tensile", out, path)["files"]
    assert report["imported"] == 1
    assert report["left_out"] == {
        "a faster row, or a file tried earlier, has its size": 1,
        "its solution asserts other sizes": 1,
        "its solution is not in the file": 1,
        "it is not [[M, N, batch, K], [solution, speed]]": 1,
    }
    assert "_MT2_" in table(out / SOLVER / "tuning/gfx90a.csv")[0]["instance"]


def test_a_discrete_gpus_logic_beats_an_apus(project, out):
    for apu in (1, 0):
        write(project, 1 - apu, {"Architecture": "gfx942", "IsAPU": apu}, [solution(apu)], [(8, 8, 1, 8, 0, 1)])
    report = run_import("tensile", out, project.root / "logic")
    assert [file["imported"] for file in report["files"]] == [0, 1]
    assert "--num-cu" in report["notes"][0]


def test_the_options_replace_the_header(project, out):
    path = write(project, "hip", "fallback", [solution(1)], [(8, 8, 1, 8, 0, 1)])
    run_import("tensile", out, path, "--arch", "gfx1010", "--num-cu", "20")
    assert [(row["arch"], row["num_cu"]) for row in table(out / SOLVER / "tuning/gfx1010_20.csv")] == [
        ("gfx1010", "20")
    ]


def test_the_rows_of_an_arch_without_a_profile_are_set_aside(project, out):
    path = write(project, "a", "gfx940", [solution(1)], [(8, 8, 1, 8, 0, 1)])
    assert "arch_profiles/gfx940.yaml" in run_import("tensile", out, path)["notes"][0]
    assert len(table(out / SOLVER / "tuning/unprofiled/gfx940.csv")) == 1
    assert build(project)(8, 8, 1, 8) == ("default", 1)
    project.write("arch_profiles/gfx940.yaml", "num_cu: [228]\nwave_size: 64\nlds_bytes: 65536\n")
    assert run_import("tensile", out, path)["notes"] == []
    assert len(table(out / SOLVER / "tuning/gfx940.csv")) == 1


def test_a_later_fallback_leaves_the_solver_yaml_and_says_what_to_add(project, out):
    run_import("tensile", out, project.write(f"{SOLVER}.yaml", SMALL))
    declared = (out / SOLVER / "solver.yaml").read_text()
    report = run_import("tensile", out, write(project, "hip", "fallback", [solution(1)], [(8, 8, 1, 8, 0, 1)]))
    assert report["files"][0]["left_out"] == {"it would be a default, and solver.yaml is already there": 1}
    assert f"default: {{instance: {SOLVER}_MT1_" in report["notes"][0]
    assert (out / SOLVER / "solver.yaml").read_text() == declared
    assert len(table(out / SOLVER / "instances.csv")) == 3


def test_other_spellings_give_the_same_files(project, tmp_path, out):
    run_import("tensile", out, project.write(f"{SOLVER}.yaml", SMALL))
    data = yaml.safe_load(SMALL)
    library = {"table": data[7], "distance": data[12]}
    mapped = {"ArchitectureName": data[2], "ProblemType": data[4], "Solutions": data[5], "Library": library}
    for n, text in enumerate(["\N{BYTE ORDER MARK}" + SMALL.replace("\n", "\r\n"), SMALL.rstrip(), yaml.dump(mapped)]):
        run_import("tensile", tmp_path / str(n), project.write("renamed.yaml", text.replace("true", "True").encode()))
        assert tree(tmp_path / str(n)) == tree(out)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (SMALL[: SMALL.index("64, 1, 64")], "cut short"),
        (SMALL[: SMALL.index("- null")], "cut short"),
        (SMALL[: SMALL.index("Efficiency")], "cut short"),
        (SMALL.replace("Equality", "Equalty"), "did you mean 'Equality'"),
        (SMALL.replace("- gfx90a", "- {Architecture: gfx90a, CUCount: [1]}"), "CUCount"),
        (SMALL.replace("- gfx90a", "- [gfx90a]"), "architecture"),
        (SMALL.replace("TotalIndices: 4", "TotalIndices: 3"), "TotalIndices"),
        (SMALL.replace(SOLVER, "other"), "no problem type"),
        (SMALL.replace("TLUA: ", "TLUA:\xa0").replace("- name", "-\xa0name"), "a no-break space"),
        ("LibraryType: DecisionTree\n", "decision tree"),
        ("kernels: []\n", "no Tensile logic"),
        pytest.param("- " * 100_000, "nested over", id="deep"),
    ],
)
def test_a_bad_file_is_one_error_and_nothing_is_written(project, out, text, cause):
    good, bad = project.write("good.yaml", SMALL), project.write("bad.yaml", text)
    cli("import", "tensile", good, bad, "-o", out).refused(str(bad), cause)
    assert not out.exists()


def test_select_returns_every_real_files_solutions(tmp_path):
    folder = needs.shared_data() / "tensile"
    project = Project(tmp_path / "project")
    project.write("arch_profiles/gfx803.yaml", "num_cu: [64]\nwave_size: 64\nlds_bytes: 65536\n")
    report = run_import("tensile", project.root / "kernels", folder)
    assert {file["path"] for file in report["files"]} == set(map(str, folder.rglob("*.yaml")))
    finish(project)
    project.build("arch=gfx803,gfx90a,gfx942,gfx1102,gfx1010")
    kernels = project.open()
    for file in report["files"]:
        with open(file["path"]) as text:
            data = yaml.load(text, yaml.CSafeLoader)
        hardware = data[2] if isinstance(data[2], dict) else {"Architecture": data[2]}
        arch, num_cu = hardware["Architecture"].replace("fallback", "gfx1010"), hardware.get("CUCount", 110)
        solver = "Cijk" + file["path"].removesuffix(".yaml").rpartition("Cijk")[2]
        instances = {row["name"]: row for row in table(project.root / "kernels" / solver / "instances.csv")}
        fastest = {tuple(size[:4]): data[5][n] for size, (n, _) in sorted(data[7], key=lambda row: row[1][1])}
        assert (file["imported"], sum(file["left_out"].values())) == (len(fastest), len(data[7]) - len(fastest))
        for size, source in fastest.items():
            problem = dict(zip(("m", "n", "batch", "k"), size, strict=True))
            found = kernels.select(solver, arch=arch, num_cu=num_cu, problem=problem)
            assert found.origin == ("default" if data[2] == "fallback" else "tuned")
            cells = instances[found.config["instance"]]
            for name, value in source.items():
                if isinstance(value, int | str) and name.isidentifier() and name != "SolutionIndex":
                    assert cells.get(name, "") == (str(value).lower() if isinstance(value, bool) else str(value)), name
