"""format=kdb, read back as MIOpen reads it."""

import bz2
import hashlib
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from harness import Project, assembly, cli, hip, opencl
from kbake.libraries.miopen.kdb.names import parse_stem, stem
from kbake.model.target import TargetId

FOLDER = "dist/lib-1.0-kdb"
LOOK_UP = "SELECT kernel_blob, kernel_hash, uncompressed_size FROM kern_db WHERE kernel_name = ? AND kernel_args = ?"
KEYS = {
    ("scale.hip.o", "-DFACTOR=1 -mcpu=gfx90a"),
    ("scale.hip.o", "-DFACTOR=2 -mcpu=gfx90a"),
    ("bare.cl.o", " -mcpu=gfx90a"),
    ("flags.cl.o", "-DZ=1 -DA=x + y -O2 -Wall -mcpu=gfx90a"),
    ("nop.s.o", "-Wa,-defsym,Z=3 -Wa,-defsym,A=1 -mcpu=gfx90a"),
}


def query(path, *statement):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(*statement).fetchall()


def keys(path):
    return set(query(path, "SELECT kernel_name, kernel_args FROM kern_db"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("kdb") / "project").with_scale()
    project.solver(
        "mixed",
        """\
        kernels:
          - source: sub/bare.cl
          - {source: flags.cl, include: [../include], defines: {Z: true, A: x + y}, options: [-O2, -Wall]}
          - {source: nop.s, defines: {Z: 3, A: 1}}
        """,
        sub__bare_cl=opencl("bare"),
        flags_cl=opencl("flags", "Z"),
        nop_s=assembly("nop", "s_nop Z"),
    )
    project.variables["format"] = "kbake,kdb"
    project.build()
    return project


def test_each_key_finds_its_object(built):
    path = built.root / FOLDER / "gfx90a.kdb"
    assert keys(path) == KEYS
    ((blob, md5, size),) = query(path, LOOK_UP, ("scale.hip.o", "-DFACTOR=2 -mcpu=gfx90a"))
    code = built.open().select("scale", problem={"n": 1024}).kernels[0].code
    assert (blob, md5, size) == (bz2.compress(code, 9), hashlib.md5(code).hexdigest(), len(code))


def test_the_schema_is_miopens(built):
    path = built.root / FOLDER / "gfx90a.kdb"
    assert [(row[1], row[2], row[3], row[5]) for row in query(path, "PRAGMA table_info(kern_db)")] == [
        ("id", "INTEGER", 0, 1),
        ("kernel_name", "TEXT", 1, 0),
        ("kernel_args", "TEXT", 1, 0),
        ("kernel_blob", "BLOB", 1, 0),
        ("kernel_hash", "TEXT", 1, 0),
        ("uncompressed_size", "INT", 1, 0),
    ]
    assert [row[1:3] for row in query(path, "PRAGMA index_list(kern_db)")] == [("idx_kern_db", 1)]
    assert [row[2] for row in query(path, "PRAGMA index_info(idx_kern_db)")] == ["kernel_name", "kernel_args"]


def test_no_wal_is_shipped_and_sixteen_readers_share_the_file(built):
    """MIOpen 1878 and 2214: SQLite's locks and logs failed on clusters."""
    path = built.root / FOLDER / "gfx90a.kdb"
    assert query(path, "PRAGMA journal_mode") == [("delete",)]
    program = (
        "import sqlite3, sys\n"
        "print(*sqlite3.connect(sys.argv[1], uri=True).execute('SELECT count(*) FROM kern_db').fetchone())"
    )
    path.parent.chmod(0o555)
    try:
        command = [sys.executable, "-S", "-c", program, f"{path.as_uri()}?mode=ro"]
        readers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(16)]
        assert [reader.communicate()[0] for reader in readers] == [b"5\n"] * 16
    finally:
        path.parent.chmod(0o755)
    assert os.listdir(path.parent) == ["gfx90a.kdb"]


def test_a_packagers_flags_and_features_never_enter_a_key(built, tmp_path):
    """MIOpen 2309: the shipped keys were not the ones that the library looked up."""
    other = built.copy(tmp_path / "other")
    flags = dict.fromkeys(["CFLAGS", "CXXFLAGS", "CPPFLAGS", "HIPFLAGS"], "-DPACKAGER=1 -fstack-protector")
    other.build("arch=gfx90a:sramecc+:xnack-", "code_object_version=4", env=flags)
    assert keys(other.root / FOLDER / "gfx90a.kdb") == KEYS


def test_it_is_reproducible_and_then_left_alone(built, tmp_path):
    other = built.copy(tmp_path / "other")
    other.build("format=kdb", "-j1", env={"PYTHONHASHSEED": 7, "TZ": "Asia/Tokyo"})
    assert os.listdir(other.root / "dist") == ["lib-1.0-kdb"]
    assert (other.root / FOLDER / "gfx90a.kdb").read_bytes() == (built.root / FOLDER / "gfx90a.kdb").read_bytes()
    assert other.scons("format=kdb", "-q").status == 0


def test_per_cu_files_hold_what_was_compiled_for_their_count(project):
    project.solver("cus", "kernels:\n  - source: k.hip\n    defines:\n      N: ${num_cu}\n", k_hip=hip("k", "N"))
    project.solver("any", "kernels: [{source: any.hip}]", any_hip=hip("any"))
    project.build("format=kdb", "kdb_names=per-cu", "arch=gfx90a:xnack+", "num_cu=64,104")
    assert {path.name: keys(path) for path in (project.root / FOLDER).iterdir()} == {
        name: {("k.hip.o", f"-DN={count} -mcpu=gfx90a"), ("any.hip.o", " -mcpu=gfx90a")}
        for name, count in [("gfx90a_xnack_64.kdb", 64), ("gfx90a_xnack68.kdb", 104)]
    }


@pytest.mark.parametrize(
    ("name", "target", "count"),
    [
        ("gfx90a", "gfx90a", None),
        ("gfx90a_xnack", "gfx90a:xnack+", None),
        ("gfx906_60", "gfx906", 60),
        ("gfx1030_36", "gfx1030", 36),
        ("gfx90878", "gfx908", 120),
        ("gfx90a6e", "gfx90a", 110),
        ("gfx942130", "gfx942", 304),
    ],
)
def test_names_are_miopens(name, target, count):
    assert stem(TargetId.parse(target), count) == name
    assert parse_stem(name) == (TargetId.parse(target), count)


def test_one_key_takes_one_object(project):
    for name in "ab":
        project.solver(name, "kernels: [{source: k.hip}]", k_hip=hip("k"))
    project.build("format=kdb")
    path = project.root / FOLDER / "gfx90a.kdb"
    good = path.read_bytes()
    assert keys(path) == {("k.hip.o", " -mcpu=gfx90a")}
    project.write("kernels/b/k.hip", hip("k", "2"))
    project.scons("format=kdb").refused("two different objects of a and b", "k.hip.o")
    assert (os.listdir(path.parent), path.read_bytes()) == (["gfx90a.kdb"], good)


@pytest.mark.parametrize(
    ("archs", "words"),
    [
        ("gfx90a,gfx90a:xnack-", ["gfx90a:xnack-", "gfx90a.kdb"]),
        ("gfx12-generic", ["arch=gfx1200,gfx1201"]),
        ("other1", ["AMD kernels only"]),
    ],
)
def test_archs_that_miopen_could_not_tell_apart_or_find_fail_before_any_compile(scale, archs, words):
    scale.write("arch_profiles/other1.yaml", "num_cu: [8]\nwave_size: 32\nlds_bytes: 65536\n")
    assert scale.scons("format=kdb", f"arch={archs}").refused(*words).compiled == []
    assert not (scale.root / "dist").exists()


def test_a_generic_target_is_passed_over_where_its_members_are_built(project):
    project.solver("any", "kernels: [{source: any.hip}]", any_hip=hip("any"))
    project.build("format=kdb", "arch=gfx12-generic,gfx1200,gfx1201")
    assert sorted(os.listdir(project.root / FOLDER)) == ["gfx1200.kdb", "gfx1201.kdb"]


def test_a_key_lists_keys_come_out_byte_for_byte(project):
    listed = {
        ("k.cl.o", "  -DN=1   -DN=1 -mcpu=gfx90a"),
        ("k.cl.o", "-DN=1 -mcpu=gfx90a"),
        ("nop.s.o", " -mcpu=gfx90a"),
    }
    lines = "".join(json.dumps({"kernel_name": name, "kernel_args": args}) + "\n" for name, args in sorted(listed))
    project.solver("listed", "keys: keys.jsonl", keys_jsonl=lines, k_cl=opencl("k", "N"), nop_s=assembly("nop"))
    project.build("format=kdb,kpack")
    assert keys(project.root / FOLDER / "gfx90a.kdb") == listed
    assert len(cli("list", project.root / "dist/lib_gfx90a.kpack", "--json").json) == 3


def test_a_kernel_can_give_its_key_and_keep_options_out_of_it(project):
    declaration = """\
        problem: {n: [1, 2]}
        kernels:
          - {source: a.cl, defines: {N: "${n}"}, options_outside_key: [-DM=5], kdb_key: {prefix: " "}}
          - {source: a.cl, defines: {N: 3, M: "${n}"}, kdb_key: {name: b.s.o, args: "  -Dn=${n} "}}
          - {source: a.cl, defines: {N: 4, M: 4}, kdb_key: {args: "-mcpu=${arch.name} -last"}}
        """
    project.solver("s", declaration, a_cl=opencl("a", "N * 100 + M")).build("format=kdb")
    expected = {("a.cl.o", "-mcpu=gfx90a -last")}
    expected |= {
        key for n in (1, 2) for key in (("a.cl.o", f" -DN={n} -mcpu=gfx90a"), ("b.s.o", f"  -Dn={n}  -mcpu=gfx90a"))
    }
    assert keys(project.root / FOLDER / "gfx90a.kdb") == expected
    project.replace("kernels/s/solver.yaml", "-DM=5", "-DM=6")
    assert project.build("format=kdb").compiled == ["s default-1", "s default-2"]
    assert keys(project.root / FOLDER / "gfx90a.kdb") == expected
    project.replace("kernels/s/solver.yaml", "name: b.s.o", "prefix: x")
    project.scons().refused("kdb_key.prefix", "put the prefix at its start")


def test_two_kernel_dbs_are_compared_by_their_code(project, tmp_path):
    project.solver("same", "kernels: [{source: same.s}]", same_s=assembly("same"))
    project.solver("other", "kernels: [{source: other.s}]", other_s=assembly("other"))
    project.solver("gone", "kernels: [{source: gone.s}]", gone_s=assembly("gone")).build("format=kdb", "dist_dir=old")
    project.write("kernels/other/other.s", assembly("other", "s_nop 1"))
    project.append("kernels/same/same.s", '.ident "another compiler"\n')
    project.build("format=kdb", "exclude=gone")
    old, new = project.root / "old", project.root / "dist"
    assert "same.s.o" in cli("diff", old, new).stdout
    run = cli("diff", old, new, "--code", "--fail-on", "change")
    assert (run.status, run.stdout.splitlines()) == (
        3,
        [
            "~ other.s.o ' -mcpu=gfx90a'",
            "- gone.s.o ' -mcpu=gfx90a'",
            "1 with the same code, 1 changed, 1 removed, 0 added",
        ],
    )
    (tmp_path / "theirs.ukdb").write_bytes(next(new.glob("*/*.kdb")).read_bytes())
    assert cli("diff", tmp_path / "theirs.ukdb", *new.glob("*/*.kdb"), "--code", "--json").json["same"] == 2
    cli("diff", project.root / "kernels", new, "--code").refused("holds no kernel DB")
