"""`kbake record`, the autotuner's winners, and the files that hold them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import cli
from kbake.libraries.triton.recordings import parse
from kbake.model.errors import KbakeError
from with_triton import PLAIN, TUNED, functions

LINE = {"kernel": "train:mark", "arch": "sm_90", "signature": {"n": "i32", "out": "*fp32"}}
LINE |= {"constants": {}, "attributes": {}, "options": {}}


def warps(seen):
    return {name: count for name, count, _ in seen["launches"]}["fill"]


def test_a_winner_is_all_that_is_built_and_nothing_is_timed(each_triton):
    each_triton.program(recordings=["recorded/*.jsonl"])
    lines = each_triton.record(model="wide")
    assert [line["config"] for line in lines if "winner" in line] == ["BLOCK=512, num_stages=3, num_warps=4"]
    assert str(each_triton.root) not in json.dumps(lines)
    assert each_triton.record(model="wide") == lines
    assert functions(each_triton.build()) == ["fill", "mark"]
    served = each_triton.served()
    assert (served["compiles"], served["timed"], warps(served)) == (0, 0, 4)
    assert functions(each_triton.build("configs=all")) == ["fill"]
    assert each_triton.served() == served


def test_a_device_gets_the_winner_of_its_model_or_else_of_another(train):
    train.program(TUNED + "import torch\nfill[1,](Tensor(), 64)\n", recordings=["both.jsonl"])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda model: train.record("both.jsonl", model=model), ["GPU wide", "GPU narrow"]))
    assert train.build().report["compiled"] == 2
    served = [train.served(model=model) for model in ("gpu_wide", "GPU narrow", "a third")]
    assert [(each["timed"], warps(each)) for each in served[:2]] == [(0, 4), (0, 1)]
    assert served[2]["timed"] == 0


def test_a_miss_falls_back_on_the_jit_and_its_log_is_a_recording(train):
    launches = "import os\nmark[1,](Tensor(os.getenv('TYPE', 'float32')), 3)\n"
    train.program(PLAIN + launches, recordings=["*.jsonl"]).build()
    other, dist = {"TYPE": "float16"}, train.root / "dist"
    strict = train.on_gpu("run", "--strict", dist, env=other)
    assert strict.status == 1
    assert "lib does not have train:mark: the type of out is '*fp16', not '*fp32'" in strict.stderr
    assert train.on_gpu("run", dist, env=other | {"KBAKE_MISS_LOG": "misses.jsonl"}).seen["compiles"] == 1
    assert functions(train.build()) == ["mark"]
    assert train.served(env=other)["compiles"] == 0


def test_recordings_need_no_program_and_stay_with_their_arch(train):
    train.program(PLAIN, recordings=["gpu.jsonl"]).replace(
        "kernels/train/solver.yaml", '"program": ["python3", "train.py"], ', ""
    )
    train.write("kernels/train/gpu.jsonl", json.dumps(LINE))
    built = train.build("arch=sm_90,sm_80")
    assert [job["target"].split(".")[1] for job in built.report["ran"]] == ["sm_90"]
    assert "there is no kernel for sm_80" in built.stderr


def test_nothing_in_a_recording_is_run(train):
    train.write("kernels/train/other.py", "open('ran', 'w')\n")
    lines = [
        LINE | {"kernel": "other:main"},
        LINE | {"signature": {"out": "tensordesc<fp32[open('ran', 'w')]>", "n": "i32"}},
        LINE | {"options": {"ptx_options": "-o ran"}},
        LINE | {"constants": {"n": {"builtin": "os:abort"}}},
        LINE | {"signature": {"renamed": "*fp32", "n": "i32"}},
    ]
    train.write("kernels/train/gpu.jsonl", "\n".join(map(json.dumps, lines)))
    built = train.program(PLAIN + "mark[1,](Tensor(), 3)\n", recordings=["gpu.jsonl"]).build()
    assert (built.report["compiled"], built.stderr.count("no longer fits")) == (1, len(lines))
    assert list(train.root.rglob("ran")) == []


@pytest.mark.parametrize("change", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n\r\n  ")])
def test_a_recording_as_an_editor_saves_it(change):
    text = f"{json.dumps(LINE)}\n" * 2
    assert parse("a", change(text).encode()) == parse("a", text.encode())


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("<<<<<<< HEAD", "a:2: cannot read '<<<<<<< HEAD'"),
        (json.dumps(LINE)[:-9], "a:2: cannot read"),
        (json.dumps(LINE | {"kernel": "../x.py"}), "a:2: '../x.py' is not a function"),
        ("[" * 100_000, "a:2: cannot read"),
    ],
    ids=["conflict", "cut", "path", "nested"],
)
def test_a_bad_line_is_named(line, complaint):
    with pytest.raises(KbakeError, match=complaint):
        parse("a", f"{json.dumps(LINE)}\n{line}\n".encode())


def test_record_leaves_a_file_of_another_kind_alone_and_says_when_nothing_ran(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine\n")
    cli("record", "-o", notes, "--", "touch", tmp_path / "ran").refused("notes.txt:1")
    cli("record", "-o", tmp_path / "new.jsonl", "--", "true").refused("launched no Triton kernel")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("notes.txt", "mine\n")]
