"""What the tuner writes, a build reads as the same rows."""

import csv
import random

import pytest

import planning
from kbake.model.target import TargetId
from kbake.tune.outcome import Device
from kbake.tune.sheets import TuningFile

SOLVER = "problem: {label: str}\nparams: {tile: [1, 2]}\ndefault: {tile: 1}\nkernels: [{source: a.hip}]"
PIECES = ["#", "=", "-", "+", "@", "'", '"', " ", "\t", "\r", "\n", ",", ";", "a", "1", "Total", "#N/A"]


@pytest.mark.parametrize(
    "before",
    [
        "",
        "label;tile;arch;num_cu;time_ms\r\n",
        "arch,num_cu,label,tile,time_ms\ngfx90a,104,x,1,1\ngfx90a,104,y,1,2\nTotal,,,,3",
    ],
)
def test_any_text_reads_back_and_is_no_formula(tmp_path, before):
    chance, path = random.Random(1), tmp_path / "t.csv"
    labels = {"".join(chance.choices(PIECES, k=chance.randrange(4))) for _ in range(300)}
    path.write_bytes(before.encode())
    file = TuningFile(str(path), planning.plan(SOLVER).solver, TargetId("gfx90a"), Device("=MI 210", "gfx90a", 104))
    for label in sorted(labels):
        file.add({"label": label}, {"tile": 2}, 0.5)
    rows = planning.plan(SOLVER, path.read_bytes().decode()).rows
    assert {row.problem[0] for row in rows if row.config == (2,)} == labels
    assert len(rows) == len(labels) + 2 * ("Total" in before)
    with open(path, newline="") as text:
        cells = [cell for row in csv.reader(text, delimiter=";" if ";" in before else ",") for cell in row]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@\t\r")) and not cell[1:].isdigit()] == []
