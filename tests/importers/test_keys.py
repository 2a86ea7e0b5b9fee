import bz2
import json
import sqlite3
from contextlib import closing

import pytest

import needs
from harness import assembly, cli
from imported import tree

ARGS = " -Wa,-defsym,A=1  -Wa,-defsym,A=1 -mcpu=gfx90a"
ROWS = [("b.s.o", ARGS, "1" * 32, 9), ("a.cl.o", '-DQ="x" -mcpu=gfx90a', "2" * 32, 0)]
FIELDS = ("kernel_name", "kernel_args", "kernel_hash", "uncompressed_size")
PREFIX = "MIOpen(HIP): Info2 [LoadBinary] "


def connect(path, rows, journal="DELETE"):
    database = sqlite3.connect(path)
    database.execute(f"PRAGMA journal_mode = {journal}")
    with database:
        database.execute(f"CREATE TABLE kern_db (id INTEGER PRIMARY KEY, {', '.join(FIELDS)}, kernel_blob)")
        database.executemany("INSERT INTO kern_db VALUES (NULL, ?, ?, ?, ?, x'00')", rows)
    return closing(database)


def keys(*paths):
    run = cli("import", "keys", *paths)
    assert run.status == 0, run.output
    records = [json.loads(line) for line in run.stdout.splitlines()]
    assert all(tuple(record) == FIELDS[: len(record)] for record in records)
    return [tuple(record.values()) for record in records]


@pytest.fixture
def kdb(tmp_path):
    with connect(path := tmp_path / "gfx90a.kdb", ROWS):
        return path


def test_a_kdb_plain_or_packed(project, kdb):
    assert keys(kdb) == keys(project.write("gfx90a.kdb.bz2", bz2.compress(kdb.read_bytes()))) == sorted(ROWS)


def test_rows_in_a_write_ahead_log_are_read_and_no_file_is_touched(project, tmp_path):
    with connect(tmp_path / "live.ukdb", ROWS, "WAL"):
        for suffix in ("", "-wal"):
            project.write(f"cache/gfx90a68.ukdb{suffix}", (tmp_path / f"live.ukdb{suffix}").read_bytes())
    before = tree(project.root)
    assert b"b.s.o" not in before["cache/gfx90a68.ukdb"]
    assert keys(project.root / "cache/gfx90a68.ukdb") == sorted(ROWS)
    assert tree(project.root) == before


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_log_gives_each_key_once_byte_for_byte(project, newline):
    lines = [
        f'[77] {PREFIX}Loading binary for: "b.s.o"; args: {ARGS}',
        f'{PREFIX}Unable to load binary for: "b.s.o"; args: {ARGS}  ',
        "epoch 1 \xff\0" + "." * 3_000_000,
        "MIOpen(HIP): Info2 [SaveBinary] Saving binary for: a.cl.o; args: -DA; args: b -mcpu=gfx90a",
        f"{PREFIX}Successfully loaded binary for: old.cl ;args: -mcpu=gfx906",
        f'{PREFIX}Loading binary for: "m.mlir.o"; args:  --kernel_id 0 ',
        f"{PREFIX}Loading binary for: torn",
        f'{PREFIX}Loading binary for: "cut.s.o"; args: -mcpu=gfx9',
    ]
    log = project.write("run.log", newline.join(lines).encode("latin-1"))
    assert keys(log) == [
        ("a.cl.o", "-DA; args: b -mcpu=gfx90a"),
        ("b.s.o", ARGS),
        ("m.mlir.o", " --kernel_id 0 "),
        ("old.cl.o", "-mcpu=gfx906"),
    ]
    account = cli("import", "keys", log).stderr
    assert "imported 4 of 6 keys" in account
    assert "the log ends inside it (as at line 8)" in account


def test_files_merge(project, kdb):
    log = project.write("run.log", f"Saving binary for: b.s.o; args: {ARGS}\nSaving binary for: c.s.o; args: -g\n")
    assert keys(log, kdb) == keys(kdb, log) == [*sorted(ROWS), ("c.s.o", "-g")]


def test_nothing_is_overwritten_unasked(project, kdb):
    path = project.write("keys.jsonl", "mine\n")
    cli("import", "keys", kdb, "-o", path).refused("--force")
    cli("import", "keys", kdb, "-o", kdb, "--force").refused("also an input")
    cli("import", "keys", kdb, "-o", project.root, "--force").refused("no plain file")
    assert path.read_text() == "mine\n"
    assert cli("import", "keys", kdb, "-o", path, "--force").status == 0
    assert path.read_text() == cli("import", "keys", kdb).stdout


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda data: data[:-9], "cut short"),
        (lambda data: bz2.compress(data[:-4096]), "cut short"),
        (lambda data: bz2.compress(data)[:-9], "cut short"),
        (lambda data: data.replace(b"kern_db", b"perf_db"), "kern_db"),
        (lambda data: b"MIOpen(HIP): Info [get_device_name] Raw device name: gfx90a\n", "MIOPEN_LOG_LEVEL=6"),
    ],
)
def test_a_bad_file_is_one_error(project, kdb, damage, cause):
    bad = project.write("bad", damage(kdb.read_bytes()))
    assert cli("import", "keys", kdb, bad).refused(str(bad), cause).stdout == ""


def test_a_log_becomes_a_kdb_with_its_keys(project):
    log = project.write("run.log", f'{PREFIX}Loading binary for: "b.s.o"; args: {ARGS}\n')
    project.solver("miopen", "keys: keys.jsonl\ninclude: [src]\n", src__b_s=assembly("b"))
    assert cli("import", "keys", log, "-o", project.root / "kernels/miopen/keys.jsonl").status == 0
    project.build("format=kdb")
    (built,) = project.root.glob("dist/*/gfx90a.kdb")
    assert [key[:2] for key in keys(built)] == [("b.s.o", ARGS)]


def test_amds_keys_come_out_as_they_went_in(tmp_path):
    lines = (needs.shared_data() / "miopen/derived/gfx942.kdb.keys.jsonl").read_text().splitlines()
    with connect(tmp_path / "gfx942.kdb", [tuple(json.loads(line).values()) for line in lines]):
        assert cli("import", "keys", tmp_path / "gfx942.kdb").stdout.splitlines() == sorted(lines)
