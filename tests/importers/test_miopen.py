import bz2
import shutil
import sqlite3
from contextlib import closing

import pytest

import needs
from harness import cli
from imported import KERNELS, finish, run_import, table, tree

FIELDS = (  # noqa: SIM905
    "spatial_dim in_channels in_h in_w in_d fil_h fil_w fil_d out_channels batchsize pad_h pad_w pad_d conv_stride_h "
    "conv_stride_w conv_stride_d dilation_h dilation_w dilation_d bias group_count layout data_type direction"
).split()

# Within each key the numbers differ, so that one in the wrong column shows.
X_2D = "2x64x28x30x1x3x5x1x96x16x6x7x0x2x4x0x8x9x0x0x32xNHWCxFP16xF"
DASH_2D = "64-28-30-3x5-96-14-15-16-6x7-2x4-8x9-0-NHWC-NHWC-NHWC-FP16-F_g32"
X_3D = "3x64x28x30x26x3x5x2x96x16x7x8x6x10x11x9x13x14x12x0x1xNCDHWxFP32xW"
DASH_3D = "64-26-28-30-2x3x5-96-20-21-22-16-6x7x8-9x10x11-12x13x14-0-NCDHW-FP32-W"
CK = "DeviceWrw<256, 64, Default> Pad0"
ITEMS = {
    X_2D: {"Direct<16>": "1,8,2", "Grouped": f"{CK}+4"},
    X_3D: {"Direct<16>": "4,8,2,7[2]", "Grouped": CK, "ConvMlirIgemmWrW": "64,64"},
}


def problem(key):
    return dict(
        zip(FIELDS, (int(word) if word.lstrip("-").isdigit() else word for word in key.split("x")), strict=True)
    )


def text_db(keys=(X_2D, X_3D)):
    lines = (";".join(map(":".join, items.items())) for items in ITEMS.values())
    return "".join(f"{key}={line}\n" for key, line in zip(keys, lines, strict=True))


def sqlite_db(path, *more):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE config (id INTEGER PRIMARY KEY, {', '.join(reversed(FIELDS))})")
        database.execute("CREATE TABLE perf_db (id INTEGER PRIMARY KEY, solver, config, params)")
        for number, (key, items) in enumerate(ITEMS.items()):
            database.execute(f"INSERT INTO config VALUES (?{', ?' * 24})", (number, *reversed(problem(key).values())))
            for solver, params in items.items():
                database.execute("INSERT INTO perf_db VALUES (NULL, ?, ?, ?)", (solver, number, params))
        for statement in more:
            database.execute(statement)
    return path


@pytest.fixture
def out(project):
    return project.root / "kernels"


@pytest.fixture
def perf(project):
    return project.write("gfx90a68.db.txt", text_db())


def test_a_built_archive_selects_the_imported_configs(project, out, perf):
    run = cli("import", "miopen", perf, "-o", out)
    assert "(perf DB for gfx90a, 104 CUs): imported 5 of 5 rows" in run.stdout
    assert "kernels, default" in run.stdout
    project.scons().refused("kernels")
    finish(project, KERNELS + "    defines:\n      VALUE: ${instance.p0}\n")
    project.build()

    def select(solver, asked):
        solution = project.open().select(solver, num_cu=104, problem=asked)
        return solution.origin, solution.config

    assert select("Direct_16", problem(X_2D)) == ("tuned", {"instance": "1,8,2"})
    assert select("Direct_16", problem(X_3D)) == ("tuned", {"instance": "4,8,2,7[2]"})
    assert select("Grouped", problem(X_2D)) == ("tuned", {"instance": CK, "split_k": 4})
    assert select("Grouped", problem(X_3D)) == ("tuned", {"instance": CK, "split_k": 1})
    assert select("ConvMlirIgemmWrW", problem(X_2D)) == ("default", {})
    assert (out / "Direct_16/instances.csv").read_text() == 'name,p0,p1,p2,p3\n"1,8,2",1,8,2,\n"4,8,2,7[2]",4,8,2,7\n'
    assert table(out / "Grouped/instances.csv") == [{"name": CK, "p0": "256", "p1": "64", "p2": "Default"}]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("form", ["sqlite", "dash", "windows"])
def test_every_form_gives_the_same_files(tmp_path, out, perf, form, packed):
    data = {
        "sqlite": lambda: sqlite_db(tmp_path / "db").read_bytes(),
        "dash": lambda: text_db((DASH_2D, DASH_3D)).encode(),
        "windows": lambda: text_db().replace("\n", " \r\n\r\n").encode("utf-8-sig"),
    }[form]()
    path = tmp_path / "gfx90a68.any #name?"
    path.write_bytes(bz2.compress(data) if packed else data)
    run_import("miopen", out, perf)
    run_import("miopen", tmp_path / "other", path)
    assert tree(tmp_path / "other") == tree(out)


@pytest.mark.parametrize(
    "items",
    [
        "Naive:1.5e-05,0,{0}Direct;Direct<16>:0.25,64,{0}GEMM;Grouped:-1,0,{0}FFT",
        "{0}Direct:Naive,1.5e-05,0,{0}Direct,<unused>;{0}GEMM:Direct<16>,0.25,64,rocBlas,not used;"
        "{0}FFT:Grouped,0,0,a,b",
    ],
)
def test_a_find_db_times_the_rows_and_adds_solvers_without_params(project, out, perf, items):
    items = items.format("miopenConvolutionFwdAlgo")
    find = project.write("gfx90a68.HIP.fdb.txt", f"{DASH_2D}={items}\n{DASH_2D.replace('FP16', 'BF16')}={items}\n")
    report = run_import("miopen", out, find, perf)["files"][0]
    assert (report["kind"], report["imported"]) == ("find DB", 3)
    assert report["left_out"] == {
        "its time is not above zero": 2,
        "its solver has params, and no perf DB in this import gives them": 1,
    }
    assert [row["time_ms"] for row in table(out / "Direct_16/tuning/gfx90a_104.csv")] == ["0.25", ""]
    assert [row["time_ms"] for row in table(out / "Naive/tuning/gfx90a_104.csv")] == ["1.5e-05"] * 2
    finish(project)
    project.build()
    assert project.open().select("Naive", problem=problem(X_2D)).origin == "tuned"

    before = tree(out)
    assert run_import("miopen", out, find)["files"][0]["imported"] == 2
    assert tree(out) == before


@pytest.mark.parametrize(
    ("name", "options", "device"),
    [
        ("gfx906_60.cd.pdb.txt", [], ("gfx906", 60)),
        ("gfx90878.db", [], ("gfx908", 120)),
        ("gfx942130.HIP.3_2_0_ab12.udb.txt", [], ("gfx942", 304)),
        ("gfx90a6e_1.1.0.udb", [], ("gfx90a", 110)),
        ("gfx90a_xnack68.db", [], ("gfx90a:xnack+", 104)),
        ("gfx1030_36.db", [], ("gfx1030", 36)),
        ("gfx120140.db.txt", [], ("gfx1201", 32)),
        ("gfx110136.db.txt", [], ("gfx1101", 27)),
        ("gfx115010.HIP.fdb.txt", [], ("gfx1150", 8)),
        ("gfx1250100.db.txt", [], ("gfx1250", 256)),
        ("gfx90a.db", [], ("gfx90a", None)),
        ("gfx90a68.db", ["--arch", "gfx942"], ("gfx942", 104)),
        ("gfx90a68.db", ["--num-cu", "110"], ("gfx90a", 110)),
        ("mine.txt", ["--arch", "gfx1100", "--num-cu", "48"], ("gfx1100", 48)),
    ],
)
def test_the_device_comes_from_the_name_or_the_options(project, out, name, options, device):
    run_import("miopen", out, project.write(name, text_db()), *options)
    (path,) = out.glob("Grouped/tuning/*.csv")
    assert {(row["arch"], int(row["num_cu"] or 0) or None) for row in table(path)} == {device}


def test_every_item_of_a_text_db_is_imported_or_counted(project, out):
    lines = [
        f"{X_2D}=A:1;A:2;B;C:#1;../D:1",
        f"{DASH_2D.replace('14-15', '13-15')}=A:3",
        f"{DASH_2D}_ciFP8=A:4",
        f"{DASH_3D.replace('6x7x8', '7x8')}=A:5;E:5",
        f"{X_2D.replace('FP16', 'FP32').replace('x28', 'x-5')}xTF32=A:6",
        "no key",
    ]
    path = project.write("gfx90a68.db.txt", "\n".join([*lines, ""]))
    (report,) = run_import("miopen", out, path)["files"]
    assert report["imported"] == 2
    assert report["left_out"] == {
        "an earlier row has its solver and problem, output sizes aside": 2,
        "its params are missing or malformed": 2,
        "its solver's name is malformed": 1,
        "its key has cast types, which the perf DB's fields cannot hold": 1,
        "its key is malformed": 3,
    }
    rows = table(out / "A/tuning/gfx90a_104.csv")
    assert [(row["data_type"], row["instance"]) for row in rows] == [("TF32", "6"), ("FP16", "1")]
    assert "3 left out: its key is malformed (as at line 4)" in cli("import", "miopen", path, "-o", out).stdout


STRIDED = "8-28-28-1x1-8-{0}-{0}-1-0x0-2x2-1x1-0-NCHW-FP32-B"
STRIDED_PROBLEM = problem("2x8x28x28x1x1x1x1x8x1x0x0x0x2x2x0x1x1x0x0x1xNCHWxFP32xB")


def test_keys_that_differ_only_in_their_output_size_stay_apart(project, out):
    lines = f"{STRIDED.format(56)}=A:1;B:1\n{STRIDED.format(55)}=A:2\n"
    newer = project.write("gfx90a6e.db.txt", "x".join(map(str, STRIDED_PROBLEM.values())) + "=A:3\n")
    report = run_import("miopen", out, project.write("gfx90a68.cd.pdb.txt", lines))
    assert (report["files"][0]["imported"], report["notes"]) == (3, [])
    run_import("miopen", out, newer)
    finish(project)
    project.build()

    def instance(size, num_cu):
        asked = STRIDED_PROBLEM | {"out_h": size, "out_w": size, "out_d": 1}
        return project.open().select("A", num_cu=num_cu, problem=asked).config["instance"]

    assert [instance(size, num_cu) for num_cu in (104, 110) for size in (56, 55)] == ["1", "2", "3", "3"]
    assert project.open().select("B", problem=STRIDED_PROBLEM).origin == "tuned"


def test_a_solver_without_output_sizes_keeps_its_fields(project, out):
    path = project.write("gfx90a68.cd.pdb.txt", f"{STRIDED.format(56)}=A:1\n")
    run_import("miopen", out, path)
    finish(project)
    before = tree(out)
    project.append(path, f"{STRIDED.format(55)}=A:2\n{STRIDED.format(56)}_si_9000-900-30-1=A:3\n")
    report = run_import("miopen", out, path)
    assert sorted(report["files"][0]["left_out"].values()) == [1, 1]
    assert "lacks the problem fields out_h, out_w, out_d, in_strides," in report["notes"][0]
    assert tree(out) == before
    project.build()
    assert project.open().select("A", problem=STRIDED_PROBLEM).config == {"instance": "1"}


def test_tf32_strides_and_mixed_layouts_make_problems_of_their_own(project, out):
    key = STRIDED.format(56)
    keys = [key, f"{key}_cxTF32", f"{key}_cxTF32_si_9000-900-30-1_sw_9-1-1-1", key.replace("NCHW", "NCHW-NHWC-NCHW")]
    lines = "".join(f"{each}=Naive:{n},0,miopenConvolutionBwdDataAlgoDirect\n" for n, each in enumerate(keys, 1))
    run_import("miopen", out, project.write("gfx90a68.HIP.fdb.txt", lines))
    columns = ("time_ms", "data_type", "fil_layout", "in_strides", "fil_strides", "out_strides")
    assert sorted(tuple(map(row.get, columns)) for row in table(out / "Naive/tuning/gfx90a_104.csv")) == [
        ("1", "FP32", "NCHW", "packed", "packed", "packed"),
        ("2", "TF32", "NCHW", "packed", "packed", "packed"),
        ("3", "TF32", "NCHW", "9000x900x30x1", "9x1x1x1", "packed"),
        ("4", "FP32", "NHWC", "packed", "packed", "packed"),
    ]


def test_a_table_that_a_spreadsheet_has_saved_keeps_its_values_when_it_grows(project, out, perf):
    run_import("miopen", out, perf)
    project.write("kernels/Direct_16/instances.csv", "Name;P0;scale\n1,8,2;1;0,5\n")
    run_import("miopen", out, perf, "--force")
    rows = table(out / "Direct_16/instances.csv")
    assert [(row["name"], row["p0"], row["scale"]) for row in rows] == [("1,8,2", "1", "0.5"), ("4,8,2,7[2]", "4", "")]


def test_every_row_of_an_sqlite_db_is_imported_or_counted(tmp_path, out):
    path = sqlite_db(
        tmp_path / "gfx90a68.db",
        "UPDATE config SET in_h = 'tall' WHERE id = 1",
        "INSERT INTO perf_db VALUES (NULL, 'A', 9, '1'), (NULL, NULL, 0, '1'), (NULL, 'A', 0, x'00')",
    )
    (report,) = run_import("miopen", out, path)["files"]
    assert (report["imported"], sorted(report["left_out"].values())) == (2, [1, 1, 1, 3])


def test_a_users_db_beats_the_systems(project, out, perf):
    run_import("miopen", out, perf, project.write("gfx90a68.HIP.3_2_0_a.udb.txt", f"{X_2D}=Direct<16>:9,9\n"))
    assert [row["instance"] for row in table(out / "Direct_16/tuning/gfx90a_104.csv")] == ["9,9", "4,8,2,7[2]"]


def test_a_second_device_joins_a_finished_solver(project, out, perf):
    run_import("miopen", out, perf)
    finish(project)
    declared = (out / "Grouped/solver.yaml").read_bytes()
    report = run_import("miopen", out, project.write("gfx90a6e.db.txt", f"{X_2D}=Grouped:Other<1>\n"))
    assert report["solvers"][0]["lacks"] == []
    assert (out / "Grouped/solver.yaml").read_bytes() == declared
    project.build()
    configs = [project.open().select("Grouped", num_cu=count, problem=problem(X_2D)).config for count in (104, 110)]
    assert configs == [{"instance": CK, "split_k": 4}, {"instance": "Other<1>", "split_k": 1}]


def test_nothing_is_overwritten_unasked(project, out, perf):
    run_import("miopen", out, perf)
    finish(project)
    project.append("kernels/Direct_16/instances.csv", "# mine\n")
    before = tree(out)
    run_import("miopen", out, perf)
    perf.write_text(f"{X_2D}=New:1;Direct<16>:5,5\n")
    cli("import", "miopen", perf, "-o", out).refused("gfx90a_104.csv", "instances.csv", "--force")
    assert tree(out) == before

    run_import("miopen", out, perf, "--force")
    assert [row["instance"] for row in table(out / "Direct_16/tuning/gfx90a_104.csv")] == ["5,5"]
    assert len(table(out / "Direct_16/instances.csv")) == 3
    assert tree(out)["Direct_16/solver.yaml"] == before["Direct_16/solver.yaml"]


def test_tuning_that_the_solver_yaml_would_refuse_is_not_written(project, out, perf):
    run_import("miopen", out, perf)
    project.replace("kernels/Direct_16/solver.yaml", "data_type: str", "data_type: [FP32]")
    before = tree(out)
    for params, cause in (("1+2", "split_k"), ("1", "FP16")):
        other = project.write("gfx90a6e.db.txt", f"{X_2D}=Direct<16>:{params}\n")
        cli("import", "miopen", other, "-o", out, "--force").refused("solver.yaml", cause)
    assert tree(out) == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda db, text: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (lambda db, text: b"", "empty"),
        (lambda db, text: db[:-4096], "cut short"),
        (lambda db, text: db[:-7], "cut short"),
        (lambda db, text: db[:17], "cut short"),
        (lambda db, text: bz2.compress(db)[:-20], "cut short"),
        (lambda db, text: text[:-2], ":2: the file is cut short"),
        (lambda db, text: text.decode().encode("utf-16"), "UTF-8"),
        (lambda db, text: b"arch,m\ngfx90a,1\n", "no line starts with a key"),
        (lambda db, text: f"{X_2D}=A\n".encode(), "nothing to import"),
        (lambda db, text: db.replace(b"perf_db", b"kern_db"), "import keys"),
        (lambda db, text: db.replace(b"fil_h", b"other"), "lacks ['fil_h']"),
    ],
)
def test_a_bad_file_is_one_error_and_nothing_is_written(project, tmp_path, out, perf, damage, cause):
    bad = project.write("gfx90878.db", damage(sqlite_db(tmp_path / "db").read_bytes(), text_db().encode()))
    cli("import", "miopen", bad, *[perf] * (cause != "nothing to import"), "-o", out).refused(str(bad), cause)
    assert not out.exists()


def test_bad_names_and_options(project, out, perf, monkeypatch):
    cli("import", "miopen", project.write("mine.txt", text_db()), "-o", out).refused("--arch")
    cli("import", "miopen", project.write("gfx9061.db", text_db()), "-o", out).refused("--num-cu")
    cli("import", "miopen", perf, "--num-cu", "0", "-o", out).refused("--num-cu", "'0'")
    cli("import", "miopen", perf, "-o", perf).refused("--output")
    cli("import", "miopen", out / "gfx90a68.db", "-o", out).refused("No such file")
    monkeypatch.setattr("kbake.libraries.miopen.importer.database.MAX_TEXT_BYTES", 100)
    cli("import", "miopen", perf, "-o", out).refused("over the limit")


def source_rows(path, scratch):
    """(key, solver, params or time), read without kbake."""
    data = bz2.decompress(path.read_bytes())
    if data.startswith(b"SQLite"):
        scratch.write_bytes(data)
        key = " || 'x' || ".join(FIELDS)
        with closing(sqlite3.connect(scratch)) as database:
            query = f"SELECT {key}, solver, params FROM perf_db JOIN config ON config.id = config"
            return database.execute(query).fetchall()
    rows = []
    for line in data.decode().splitlines():
        key, items = line.split("=")
        for solver, values in (item.split(":") for item in items.split(";")):
            if solver.startswith("miopen"):
                solver, values = values.split(",", 1)
            rows.append((key, solver, values))
    return rows


def dash_problem(key, fields):
    """None unless it has two dimensions."""
    key, _, groups = key.partition("_g")
    words = key.split("-")
    if "x" not in words[3]:
        return None
    c, h, w, window, k, out_h, out_w, n, pad, stride, dilation, bias, layout, *_, data_type, direction = words
    rest = f"{pad}x0x{stride}x0x{dilation}x0x{bias}x{groups or 1}x{layout}x{data_type}x{direction}"
    sizes = {"out_h": int(out_h), "out_w": int(out_w), "out_d": 1} if "out_h" in fields else {}
    return problem(f"2x{c}x{h}x{w}x1x{window}x1x{k}x{n}x{rest}") | sizes


REAL = {
    "gfx1030_36.db.bz2": ("gfx1030", 36, 9_872, []),
    "gfx906_60.db.bz2": ("gfx906", 60, 148_096, []),
    "gfx942130.db.bz2": ("gfx942", 304, 21_058, []),
    "derived/gfx942130.db.txt.bz2": ("gfx942", 304, 21_058, []),
    "gfx906_60.cd.pdb.txt.bz2": ("gfx906", 60, 47_825, []),
    "gfx942130.HIP.fdb.txt.bz2": ("gfx942", 304, 37_792, []),
    "gfx906_64.HIP.fdb.txt.bz2": ("gfx906", 64, 195_495, [78]),
}


def test_no_real_file_is_missed():
    folder = needs.shared_data() / "miopen"
    assert {str(path.relative_to(folder)) for path in folder.rglob("*.bz2")} == set(REAL)


@pytest.mark.parametrize("name", REAL)
def test_select_returns_a_real_files_configs(project, tmp_path, out, name):
    arch, num_cu, total, left_out = REAL[name]
    path = needs.shared_data() / "miopen" / name
    report = run_import("miopen", out, path)
    (file,) = report["files"]
    rows = source_rows(path, tmp_path / "db")
    assert (file["arch"], file["num_cu"], len(rows)) == (arch, num_cu, total)
    assert (file["imported"], sorted(file["left_out"].values())) == (total - sum(left_out), left_out)
    assert sum(len(csv.read_bytes().splitlines()) - 1 for csv in out.glob("*/tuning/*.csv")) == file["imported"]

    if "fdb" in name:  # these solvers differ only in their rows, and each costs a compile
        for solver in sorted(report["solvers"], key=lambda solver: solver["rows"])[1:-1]:
            shutil.rmtree(out / solver["name"])
    finish(project)
    project.build(f"arch={arch}")
    kernels, built = project.open(), {path.name for path in out.iterdir()}
    firsts = {}
    for key, solver, values in rows:
        folder = solver.replace("<", "_").rstrip(">")
        if folder in built:
            firsts.setdefault((folder, key), (folder, key, values))
    sample = list(firsts.values())[:: 1 + len(firsts) // 5000]
    assert len(sample) > 2000
    declared = {path.parent.name: path.read_text() for path in out.glob("*/solver.yaml")}
    for folder, key, values in sample:
        if asked := dash_problem(key, declared[folder]) if key.count("x") < 23 else problem(key):
            solution = kernels.select(folder, num_cu=num_cu, problem=asked)
            assert (solution.origin, solution.config) == ("tuned", {} if "fdb" in name else {"instance": values})
