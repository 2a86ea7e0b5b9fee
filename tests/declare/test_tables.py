"""Tuning, known problems and instance tables, as people and spreadsheets save them."""

import csv
import io
import json
import os
import random
import subprocess
import sys

import pytest

from harness import REPOSITORY, environment, hip
from kbake.backends.registry import LANGUAGES
from kbake.declare.cells import write_cell
from kbake.declare.solver import load_solver
from kbake.declare.solver_file import read_solver_file
from kbake.declare.tables import MAX_NUM_CU
from kbake.model.errors import KbakeError, Mistakes

TUNED = "problem: {m: int}\nparams: {tile: [16, 32, 64]}\ndefault: {tile: 16}\nkernels: [{source: k.hip}]\n"
WITH_TABLE = """\
params: {i: {table: i.csv}}
default: compiler
kernels: [{source: k.hip, defines: {TILE: "${i.tile_m}", SCALE: "${i.scale}"}}]
"""
CLEAN = "name,tile_m,scale\na,16,0.5\nb,32,1.125\n"


class Disk:
    is_file = staticmethod(os.path.isfile)

    def names(self, folder):
        return sorted(os.listdir(folder)) if os.path.isdir(folder) else []

    def read(self, path, limit):
        with open(path, "rb") as file:
            return file.read()


def load(project, declaration, **files):
    project.solver("k", declaration, k_hip=hip("k"), **{name: text.encode() for name, text in files.items()})
    mistakes = Mistakes()
    document = read_solver_file(
        Disk(), str(project.root / "kernels/k/solver.yaml"), LANGUAGES, {"keys": None, "miopen": None, "triton": None}
    )
    loaded = load_solver(Disk(), document, ["gfx90a"], LANGUAGES, mistakes)
    mistakes.check()
    return loaded


def instances(project, table, declaration=WITH_TABLE):
    loaded = load(project, declaration, i_csv=table)
    return loaded.solver.params[0].instances, "\n".join(loaded.warnings)


@pytest.mark.parametrize(
    "table",
    [
        "name;tile_m;scale\na;16;0,5\nb;32;1,125\n",
        "name\ttile_m\tscale\na\t16\t0,5\nb\t32\t1,125\n",
        "Name,Tile M,SCALE\na,16,0.5\nb,32,1.125\n",
        'name,tile_m,Notes (old),scale,Notes\na,16,"1,024",0.5,3 days\nb,32,#REF!,1.125,\n',
        "name,tile_m,scale,Notes,Notes\na,16,0.5,x,y\nb,32,1.125\n",
        'name,tile_m,scale,GFLOPS\na,16,0.5,"1,234.5"\nb,32,1.125,"0,5"\n',
        "Name,Export\n\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        "| name | tile_m | scale |\n|---|---:|---|\n| a | 16 | 0.5 |\n| b | 32 | 1.125 |\n",
        "NAME,TILE_M,SCALE\na,16,0.5\nNAME,TILE_M,SCALE\nb,32,1.125\n",
    ],
)
def test_an_instance_table_as_it_is_saved_gives_the_clean_ones_cells(project, table):
    assert instances(project, table) == (
        {
            "a": {"i.name": "a", "i.tile_m": 16, "i.scale": "0.5"},
            "b": {"i.name": "b", "i.tile_m": 32, "i.scale": "1.125"},
        },
        "",
    )


def test_columns_that_differ_only_in_case_stay_apart(project):
    cells, _ = instances(project, "name,Scale,scale,tile_m\na,1,2,3\n")
    assert cells["a"] == {"i.name": "a", "i.Scale": 1, "i.scale": 2, "i.tile_m": 3}


@pytest.mark.parametrize("last", ["Total,48,1.625", "TOTAL,48,", "Grand Total:,,", "Sum,48,1.625"])
def test_a_row_of_totals_is_no_instance(project, last):
    cells, warnings = instances(project, f"{CLEAN}{last}\n")
    assert list(cells) == ["a", "b"]
    assert "i.csv:4: row left out: it holds the totals" in warnings


@pytest.mark.parametrize(("name", "is_doubted"), [("sum", False), ("Total", True)])
def test_an_instance_may_have_the_name_of_a_total(project, name, is_doubted):
    cells, warnings = instances(project, f"{CLEAN}{name},64,0.5\n")
    assert list(cells) == ["a", "b", name]
    assert ("i.csv:4: 'Total' is read as an instance" in warnings) == is_doubted


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("name;tile_m;scale\na;16;1,5\n", "i.csv:2: scale: '1,5' may be a number with a decimal comma, or a list"),
        ('name,tile_m,scale\na,16,"0,5"\n', "i.csv:2: scale: '0,5' may be a number with a decimal comma"),
        ("name;tile_m;scale\na;16;0.5\nb;16;0,25\n", "i.csv:3: scale: '0,25' may be"),
        ("name;tile_m;scale\na;16;0,5\nb;16;1.234,5\n", "i.csv:3: scale: '1.234,5' looks like a number that"),
        ('name,tile_m,scale\na,16,"1,234.5"\n', "i.csv:2: scale: '1,234.5' looks like a number that"),
        ("name,tile_m,scale\na,16,\uff10\uff0e\uff15\n", "i.csv:2: scale: '\uff10\uff0e\uff15' looks like"),
        ("name,tile_m,scale\na,16,#N/A\n", "i.csv:2: scale: '#N/A' is a spreadsheet's error"),
        ('name,tile_m,scale,notes\na,16,1,"5 inch\nb,32,1,\n', "i.csv:2: a quote opens in this row and is never"),
        ("name,Scale,SCALE,tile_m\na,1,2,3\n", "i.csv:1: the column 'scale' appears twice"),
        ("id,tile_m,scale\na,16,1\n", "i.csv:1: the column 'name' is missing"),
        (CLEAN + ",1,1\n", "i.csv:4: name: the cell is empty"),
        (CLEAN + "a,1,1\n", "i.csv:4: name: 'a' appears twice"),
    ],
)
def test_what_is_ambiguous_in_an_instance_table_is_refused(project, table, words):
    with pytest.raises(KbakeError) as refusal:
        instances(project, table)
    assert words in str(refusal.value)


def test_a_list_in_a_cell_stays_text(project):
    cells, warnings = instances(project, 'name,tile_m,scale\na,"4,8","4,8"\nb,"2,2,2",1\n')
    assert (cells["a"]["i.tile_m"], cells["a"]["i.scale"]) == ("4,8", "4,8")
    assert len(warnings.splitlines()) == 1
    assert "i.csv:2: scale: '4,8' is read as text" in warnings


@pytest.mark.parametrize("separator", ",;\t|")
def test_any_text_that_an_import_writes_is_read_back(project, separator):
    chance = random.Random(5)
    pieces = ["0", "1", "024", "5", ",", ",", ".", "-", "E+03", "(", ")", " m", "x"]
    for _ in range(20):
        texts = ["".join(chance.choices(pieces, k=chance.randint(1, 4))).strip() for _ in range(30)]
        rows = [(f"r{n}", 1, write_cell(text)) for n, text in enumerate(texts)]
        csv.writer(table := io.StringIO(), delimiter=separator).writerows([("name", "tile_m", "scale"), *rows])
        cells, _ = instances(project, table.getvalue())
        assert [str(row["i.scale"]) for row in cells.values()] == texts


def test_random_tuning_gives_its_rows_and_their_lines(project):
    chance = random.Random(11)
    for separator in ",;\t|":
        columns = chance.sample(["arch", "num_cu", "m", "tile", "time_ms"], 5)
        lines, expected = ["A title", separator.join(map(str.upper, columns))], []
        for _ in range(2500):
            row = {"arch": "gfx90a", "num_cu": chance.choice([None, 104]), "m": chance.choice([None, -3, 7, 2**40])}
            row |= {"tile": chance.choice([16, 32]), "time_ms": chance.choice([None, 0.25, 1234.5])}
            lines += chance.choices(["", "# a comment", separator * 4], k=chance.random() < 0.1)
            lines.append(separator.join(chance.choice(["{}", " {} ", '"{}"']).format(row[c] or "") for c in columns))
            expected.append((len(lines), row["num_cu"], (row["m"],), (row["tile"],), row["time_ms"] or float("inf")))
        rows = load(project, TUNED, tuning__t_csv="\r\n".join(lines)).rows
        assert [(row.line, row.num_cu, row.problem, row.config, row.time_ms) for row in rows] == expected


def test_notes_and_totals_in_tuning_and_problems_are_left_out_with_a_warning(project):
    loaded = load(
        project,
        TUNED,
        tuning__t_csv="arch;m;tile;time_ms;Remarks\ngfx90a;1;32;0,5;ok\ngfx90a;2;32;0,25;\nTotal;3;64;0,75;\n",
        problems_tsv="m\tLayer\n8\tconv1\n9\tconv2\n17\tTotal\n",
    )
    assert ([row.problem for row in loaded.rows], loaded.problems) == ([(1,), (2,)], [(8,), (9,)])
    places = [
        "t.csv:1: the column 'Remarks' is not",
        "t.csv:4: row left",
        "tsv:1: the column 'Layer'",
        "tsv:4: row left",
    ]
    assert all(place in warning for place, warning in zip(places, loaded.warnings, strict=True))


def test_a_misspelt_optional_column_is_an_error(project):
    with pytest.raises(KbakeError, match="unknown column 'num_cus'; did you mean 'num_cu'"):
        load(project, TUNED, tuning__t_csv="arch,num_cus,m,tile\ngfx90a,104,1,32\n")


def test_a_time_that_may_have_a_thousands_separator_is_pointed_out(project):
    (warning,) = load(
        project, TUNED, tuning__t_csv='arch,m,tile,time_ms\ngfx90a,1,32,9.5\ngfx90a,1,64,"1,234"\n'
    ).warnings
    assert "t.csv:3: time_ms: '1,234' is read as a fraction" in warning


def test_every_file_in_tuning_is_read_or_named_by_each_build_and_a_zero_time_loses(project):
    project.solver(
        "k",
        TUNED,
        k_hip=hip("k"),
        tuning__measured_tsv="arch\tm\ttile\ttime_ms\ngfx90a\t8\t32\t0.02\n",
        tuning__placeholder_csv="arch,m,tile,time_ms\ngfx90a,8,64,0.0\ngfx90a,9,64,0\n",
        tuning__more_xlsx="PK",
        tuning__old__rows_csv="arch,m,tile\ngfx90a,8,16\n",
    )
    project.write("kernels/k/tuning/.gitkeep", "")
    for _ in range(2):
        unread, folder, zero = project.build().report["warnings"]
        assert "tuning/more.xlsx is not read" in unread
        assert "tuning/old is not read" in folder
        assert "placeholder.csv:2: time_ms is 0 in 2 rows" in zero
    assert [project.open().select("k", problem={"m": m}).config["tile"] for m in (8, 9)] == [32, 64]


def test_decimal_commas_give_the_object_of_decimal_points(project):
    source = hip("k", "SCALE * TILE")
    project.solver("k", WITH_TABLE.replace("compiler", "{i: a}"), k_hip=source, i_csv=CLEAN).build()
    clean = project.archive().read_bytes()
    project.write("kernels/k/i.csv", "Name;Tile M;Scale;Notes (old)\na;16;0,5;x\nb;32;1,125;\nTotal;48;1,625;\n")
    assert project.build().compiled == []
    assert project.archive().read_bytes() == clean


def test_the_schema_states_the_limits_that_are_checked(project):
    count = json.loads((REPOSITORY / "site_scons/kbake/schemas/tuning.schema.json").read_text())["properties"]["num_cu"]
    assert (count["minimum"], count["maximum"]) == (1, MAX_NUM_CU)
    with pytest.raises(KbakeError, match="csv:2: num_cu: found 65537; the maximum is 65536"):
        load(project, TUNED, tuning__t_csv="arch,num_cu,m,tile\ngfx90a,65537,1,32\n")


def test_the_readers_of_tables_load_neither_yaml_nor_jsonschema():
    program = "import sys, kbake.declare.tables, kbake.declare.instances\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], env=environment(), text=True).split()
    assert not {"yaml", "jsonschema"} & set(loaded)
