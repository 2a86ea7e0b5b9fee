"""What is packaged, and what `select` makes of it."""

import pytest

import kbake
from harness import SCALE, Project, cli, hip

ROWS = "arch,num_cu,n,factor,time_ms\n"
TUNING = (
    ROWS
    + "gfx90a,104,1,2,\ngfx90a,110,1,3,\ngfx90a,,2,4,\ngfx90a,104,2,2,\n"  # counts
    + "gfx90a,,3,2,0.9\ngfx90a,,3,3,0.4\ngfx90a,,3,4,\ngfx90a:xnack-,,3,2,\n"  # times and features
    + "gfx942,,,2,\ngfx942,,1,3,\ngfx942,,-1,4,\n"  # a whole device
    + "gfx1100,48,1,2,\ngfx1100,48,2,2,\ngfx1101,,2,3,\n"  # lent
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("selection")).with_scale()
    project.write("kernels/scale/tuning/gfx90a.csv", TUNING)
    project.append("kernels/scale/solver.yaml", "applies: n != 0\nvalid: [factor == 1 or n > 0 and n != 7]\n")
    project.run = project.build("arch=gfx90a gfx90a:xnack- gfx942 gfx1010 gfx1101 gfx11-generic gfx10-3-generic")
    return project


@pytest.mark.parametrize(
    ("arch", "num_cu", "n", "expected"),
    [
        ("gfx90a", 104, 1, ("tuned", 2, "gfx90a")), ("gfx90a", 110, 1, ("tuned", 3, "gfx90a")),
        ("gfx90a", None, 1, ("tuned", 2, "gfx90a")), ("gfx90a", 108, 1, ("tuned", 3, "gfx90a")),
        ("gfx90a", 107, 1, ("tuned", 2, "gfx90a")), ("gfx90a", 13, 1, ("tuned", 2, "gfx90a")),
        ("gfx90a", 104, 2, ("tuned", 2, "gfx90a")), ("gfx90a", 105, 2, ("tuned", 4, "gfx90a")),
        ("gfx90a:xnack+", 104, 3, ("tuned", 3, "gfx90a")), ("gfx90a", 104, 9, ("default", 1, "gfx90a")),
        ("amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", 104, 3, ("tuned", 2, "gfx90a:xnack-")),
        ("gfx90a:xnack-", 110, 1, ("tuned", 3, "gfx90a:xnack-")),
        ("gfx942", 304, 9, ("tuned", 2, "gfx942")), ("gfx942", 304, 1, ("tuned", 3, "gfx942")),
        ("gfx942", 304, 7, ("default", 1, "gfx942")), ("gfx942", 304, -1, ("default", 1, "gfx942")),
        ("gfx1010", 20, 1, ("default", 1, "gfx1010")),
        ("gfx1101", 30, 1, ("borrowed", 2, "gfx1101")), ("gfx1101", 30, 2, ("tuned", 3, "gfx1101")),
        ("gfx1100", 48, 2, ("borrowed", 2, "gfx11-generic")), ("gfx1151", 20, 1, ("borrowed", 2, "gfx11-generic")),
        ("gfx1036", 1, 1, ("default", 1, "gfx10-3-generic")),
    ],
)  # fmt: skip
def test_the_five_steps(built, arch, num_cu, n, expected):
    solution = built.open().select("scale", arch=arch, num_cu=num_cu, problem={"n": n})
    assert (solution.origin, solution.config["factor"], solution.arch) == expected


def test_a_row_that_is_invalid_for_its_own_problem_is_a_warning(built):
    assert "gfx90a.csv:12: row left out" in built.run.stderr


def test_one_config_can_be_asked_for_and_candidates_are_all_the_valid_ones(built):
    library, where = built.open(), {"arch": "gfx90a", "num_cu": 110}
    solutions = library.candidates("scale", **where, problem={"n": 1})
    assert [(each.origin, each.config["factor"]) for each in solutions] == [
        ("tuned", 3),
        ("tuned", 2),
        ("default", 1),
        ("packaged", 4),
    ]
    assert [library.select("scale", **where, problem={"n": 1}, config=each.config) for each in solutions] == solutions
    assert len(library.candidates("scale", **where, problem={"n": 7})) == 1


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"problem": {"n": 0}}, kbake.NotApplicable, "'n != 0' is false"),
        ({"problem": {}}, kbake.KbakeError, "'n' is missing"),
        ({"problem": {"n": 1, "nn": 1}}, kbake.KbakeError, "'nn' is unknown"),
        ({"problem": {"n": 1.5}}, kbake.KbakeError, "not an integer"),
        ({"problem": {"n": 2**63}}, kbake.KbakeError, "64-bit"),
        ({"num_cu": 0}, kbake.KbakeError, "multiprocessor count"),
        ({"arch": "gfx908"}, kbake.NoKernel, "no archive that runs on gfx908"),
        ({"arch": None}, kbake.KbakeError, "say which arch"),
        ({"solver": "scael"}, kbake.NoKernel, "did you mean 'scale'"),
        ({"config": {"factor": 2}, "problem": {"n": 7}}, kbake.NoKernel, "is not valid here"),
        ({"config": {"factor": 2}, "arch": "gfx1010"}, kbake.NoKernel, "no object of {'factor': 2}"),
    ],
)
def test_refusals(built, change, kind, words):
    with pytest.raises(kind, match=words):
        built.open().select(**{"solver": "scale", "arch": "gfx90a", "problem": {"n": 1}, **change})


def test_adding_an_arch_changes_no_byte_of_another(built, tmp_path):
    alone = built.copy(tmp_path / "alone")
    alone.write("arch_profiles/gfx803.yaml", "num_cu: [64]\nwave_size: 64\nlds_bytes: 65536\n")
    alone.write("kernels/scale/tuning/gfx803.csv", ROWS + "gfx803,64,5,4,\n")
    alone.build("arch=gfx803,gfx90a")
    assert alone.archive().read_bytes() == built.archive().read_bytes()
    assert alone.open().select("scale", arch="gfx803", problem={"n": 5}).origin == "tuned"


def test_an_excluded_solver_may_be_absent_from_disk(scale):
    assert "exclude=unfree" in scale.build("exclude=unfree").stderr
    assert scale.manifest()["narrowed"]["exclude"] == ["unfree"]


def test_a_narrow_archive_does_not_hide_a_fuller_one(scale):
    scale.solver("other", "kernels: [{source: k.hip}]", k_hip=hip("k")).build()
    scale.solver("absent", "kernels: [{source: unfree.hip}]").build("arch=gfx90a:xnack-", "exclude=other,absent")
    assert scale.manifest("gfx90a:xnack-")["narrowed"]["exclude"] == ["absent", "other"]
    assert scale.open().select("other", arch="gfx90a:xnack-").arch == "gfx90a"
    with pytest.raises(kbake.NoKernel, match="absent was excluded"):
        scale.open().select("absent", arch="gfx90a:xnack-")


def test_one_more_count_compiles_nothing_unless_it_reaches_the_compiler(scale):
    declaration = "kernels: [{source: k.hip, defines: {CU: '${num_cu}'}, grid: [num_cu]}]"
    scale.solver("k", declaration, k_hip=hip("k", "CU")).build()
    assert scale.build("num_cu=104,110,55").compiled == ["k default"]
    seen = [scale.open().select("k", num_cu=count) for count in (None, 1, 103, 109, 110, 999)]
    assert [(each.num_cu, *each.kernels[0].grid) for each in seen] == [(n, n) for n in (55, 55, 55, 104, 110, 110)]
    assert len({each.kernels[0].sha256 for each in seen}) == 3
    assert scale.open().select("scale", num_cu=77, problem={"n": 1}).num_cu == 77


def test_with_the_count_compiled_in_a_row_is_built_only_where_it_can_win(scale):
    scale.replace("kernels/scale/solver.yaml", "${factor}", "${factor + 10 * num_cu}")
    scale.write("kernels/scale/tuning/gfx90a.csv", ROWS + "gfx90a,104,1,2,\ngfx90a,64,1,3,\n")
    names = sorted(name.rpartition("-")[0].removeprefix("scale.gfx90a.") for name in scale.names())
    assert names == ["cu104.1", "cu104.2", "cu110.1", "cu110.2", "cu64.1", "cu64.3"]


@pytest.mark.parametrize(
    ("more", "state", "words"),
    [
        ("valid: [factor == 1 or n % factor == 0]", "complete", None),
        ("valid: [n % (16 * factor) == 0]", "partial", "only if 'n % (16 * factor) == 0'"),
        ("valid: [n % step == 0]\nlet: {step: 16 * factor}\napplies: n > 0 and n % 16 == 0", "complete", None),
        ("valid: [num_cu >= factor]", "partial", "num_cu >= factor"),
        ("applies: n > 0 and 'wmma' in arch.features", "not_applicable", "is false on gfx90a"),
    ],
)
def test_coverage(scale, more, state, words):
    scale.append("kernels/scale/solver.yaml", more)
    scale.build("configs=defaults")
    solver = scale.manifest()["solvers"]["scale"]
    assert solver["coverage"] == state
    assert words in solver["reason"] if words else solver["reason"] is None


def test_the_compiler_can_choose_the_default(scale):
    declaration = SCALE.replace("{factor: 1}", "compiler").replace("[64]", "[size]")
    declaration += "    options: [-mllvm, '-unroll-count=${factor}', -O2]\nvalid: [factor < 4]\n"
    scale.write("kernels/scale/solver.yaml", declaration + "let: {size: 7 if factor is None else factor}\n")
    scale.append("kernels/include/inner.h", "#ifndef FACTOR\n#define FACTOR 9\n#endif\n")
    assert scale.build().compiled == ["scale 2", "scale default"]
    solution = scale.open().select("scale", problem={"n": 1})
    assert (solution.origin, solution.config, solution.kernels[0].block) == ("default", {}, (7,))
    assert scale.open().select("scale", problem={"n": 1024}, config={}).kernels[0].code == solution.kernels[0].code
    argv = cli("list", scale.archive(), "--json").json[0]["objects"][0]["commands"][0]["argv"]
    assert "-O2" in argv
    assert not [word for word in argv if "FACTOR" in word or "llvm" in word or "unroll" in word]


def test_tables_open_parameters_templated_files_and_concatenation(project):
    project.solver(
        "k",
        """
        problem: {layout: str}
        params: {instance: {table: instances.csv}, label: str}
        default: {instance: "Small<1, 2>", label: plain}
        kernels:
          - source: [head.hip, "${instance.file}.hip"]
            entry: ${instance.file}
            defines: {SQ(x): x * x, WIDTH: "${instance.width}"}
            shared_bytes: instance.width * 4
        """,
        instances_csv='name,file,width\n"Small<1, 2>",a,8\nLarge,b,64\nUnused,c,1\n',
        head_hip="#define VALUE SQ(WIDTH)\n",
        a_hip=hip("a", "VALUE") + hip("spare"),
        b_hip=hip("b", "VALUE"),
        tuning__t_csv="arch,layout,instance,label\ngfx90a,NHWC,Large,$(touch x); 'y'\n",
    ).build()
    tuned, default = (project.open().select("k", problem={"layout": each}) for each in ("NHWC", "NCHW"))
    assert tuned.config == {"instance": "Large", "label": "$(touch x); 'y'"}
    assert (tuned.kernels[0].entry, tuned.kernels[0].shared_bytes, tuned.kernels[0].grid) == ("b", 256, None)
    assert (default.kernels[0].entry, default.kernels[0].entries) == ("a", ("a", "spare"))


def test_rows_that_overlap_and_tie_are_an_error_until_one_is_faster(scale):
    scale.replace("kernels/scale/solver.yaml", "  n: int", "  n: int\n  m: int")
    scale.write("kernels/scale/tuning/gfx90a.csv", "arch,n,m,factor,time_ms\ngfx90a,1,,2,\ngfx90a,,1,3,\n")
    scale.scons().refused("disagrees")
    scale.replace("kernels/scale/tuning/gfx90a.csv", "3,\n", "3,0.1\n")
    scale.build()
    assert [scale.open().select("scale", problem={"n": 1, "m": m}).config["factor"] for m in (1, 2)] == [3, 2]


@pytest.mark.parametrize(("distance", "factor"), [("euclidean", 2), ("manhattan", 3), ("ratio", 4)])
def test_the_nearest_tuned_problem_comes_before_the_default(scale, distance, factor):
    scale.replace("kernels/scale/solver.yaml", "  n: int", "  n: int\n  m: int\n  kind: str")
    scale.append(
        "kernels/scale/solver.yaml", f"nearest: {{fields: [n, m], distance: {distance}}}\nvalid: [factor < 2 or n != 7]"
    )
    rows = ["70,70,a,2", "50,100,a,3", "170,100,a,4", "100,100,b,1"]
    scale.write(
        "kernels/scale/tuning/gfx90a.csv", "arch,n,m,kind,factor\n" + "".join(f"gfx90a,{row}\n" for row in rows)
    )
    scale.build()

    def choice(n, m, kind):
        solution = scale.open().select("scale", problem={"n": n, "m": m, "kind": kind})
        return solution.origin, solution.config["factor"]

    assert choice(100, 100, "a") == ("nearest", factor)
    assert [choice(70, 70, "a"), choice(1, 1, "c"), choice(7, 1, "a")] == [("tuned", 2), ("default", 1), ("default", 1)]


def test_the_nearest_row_is_passed_over_unless_its_objects_serve_the_problem(scale):
    scale.replace("kernels/scale/solver.yaml", "${factor}", "${factor + 10 * (n % 2)}")
    scale.append("kernels/scale/solver.yaml", "nearest: {fields: [n]}")
    scale.append("kernels/scale/tuning/gfx90a.csv", "gfx90a,104,1,3,\n")
    scale.build()
    assert [scale.open().select("scale", problem={"n": n}).config["factor"] for n in (1022, 1023)] == [2, 3]
