"""The commands, on kernel DBs and kpacks."""

import bz2
import hashlib
import os
import shutil
import sqlite3
import struct
from contextlib import closing

import msgpack
import pytest

import needs
from harness import Project, cli
from kbake.cli.opening import open_file
from kbake.libraries.miopen.kdb.reader import rows
from kbake.model.errors import ArchiveError

KDB, KPACK = "lib-1.0-kdb/gfx90a.kdb", "lib_gfx90a.kpack"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("foreign") / "project").with_scale()
    project.build("format=kbake,kdb,kpack")
    return project.root / "dist"


@pytest.fixture
def kdb(dist, tmp_path):
    return shutil.copy(dist / KDB, tmp_path)


def execute(path, *statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(*statement)


def with_toc(dist, path, change):
    data = (dist / KPACK).read_bytes()
    (offset,) = struct.unpack_from("<Q", data, 8)
    change(toc := msgpack.unpackb(data[offset:]))
    path.write_bytes(data[:offset] + msgpack.packb(toc))
    return path


@pytest.mark.parametrize("name", [KDB, KPACK])
def test_every_command_finds_what_the_archive_holds(dist, tmp_path, name):
    targets = cli("list", dist, "--json").json
    objects = {each["sha256"]: each["entries"] for target in targets for each in target["objects"]}
    assert {each["sha256"]: each["entries"] for each in cli("list", dist / name, "--json").json} == objects
    assert all(sha256[:12] in cli("list", dist / name).stdout for sha256 in objects)
    facts = cli("inspect", dist / name, "--json").json
    assert (facts["archs"], facts["entries"], facts["objects"]) == (["gfx90a"], 2, 2)
    assert cli("verify", dist / name).stdout.endswith("ok, 2 objects for gfx90a\n")
    assert cli("extract", dist / name, tmp_path).status == 0
    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in tmp_path.iterdir()} == {
        f"{sha256}.co": sha256 for sha256 in objects
    }


def test_a_folder_is_inspected_and_verified_in_every_format(dist):
    assert [each["format"] for each in cli("inspect", dist, "--json").json] == ["kbake", "kpack", "kdb"]
    assert "format     kdb" in cli("inspect", dist).stdout
    assert cli("verify", dist, "--arch", "gfx90a").stdout.count(": ok") == 3
    cli("verify", dist, "--arch", "gfx942").refused(*(f"no {each} for gfx942" for each in ("archive", "kpack", "kdb")))
    assert cli("verify", dist / KDB, "--arch", "gfx90a:xnack-").status == 0
    cli("verify", dist / KDB, "--arch", "gfx90a:xnack+").refused("no kdb for gfx90a:xnack+")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("UPDATE kern_db SET kernel_hash = 'abc'", "MD5"),
        ("UPDATE kern_db SET uncompressed_size = 10", "does not unpack to 10 bytes"),
        ("UPDATE kern_db SET uncompressed_size = 1 << 40", "outside the limit"),
        ("UPDATE kern_db SET kernel_blob = x'0102030405'", "not bzip2"),
        ("UPDATE kern_db SET kernel_blob = 'text'", "wrong type"),
        ("DROP TABLE kern_db", "no kern_db table"),
        ("PRAGMA journal_mode = WAL", "WAL mode"),
    ],
)
def test_a_faulty_kernel_db_is_named(kdb, change, words):
    execute(kdb, change)
    cli("verify", kdb).refused("gfx90a.kdb", words)


def test_a_kernel_dbs_arch_comes_from_its_name_or_else_its_keys(kdb, tmp_path):
    facts = cli("inspect", shutil.copy(kdb, tmp_path / "gfx90a_xnack68.kdb"), "--json").json
    assert (facts["archs"], facts["num_cu"]) == (["gfx90a:xnack+"], [104])
    assert "no change" in cli("diff", shutil.copy(kdb, tmp_path / "old #1?.sqlite"), kdb).stdout
    cli("verify", shutil.copy(kdb, tmp_path / "gfx942.kdb")).refused("is for gfx90a, not gfx942")
    cli("diff", tmp_path, shutil.copy(kdb, tmp_path / "copy.kdb")).refused("several files for gfx90a")


def test_a_user_db_is_read_with_its_log_and_its_raw_rows(kdb, tmp_path):
    path = str(tmp_path / "gfx90a68.ukdb")
    os.rename(kdb, path)
    bundle = b"__CLANG_OFFLOAD_BUNDLE__"
    row = ("new.cpp.o", " -DA='\x1b[2J'", bundle, hashlib.md5(bundle).hexdigest(), 0)
    with closing(sqlite3.connect(path, isolation_level=None)) as miopen:
        miopen.execute("PRAGMA journal_mode = WAL")
        miopen.execute("INSERT INTO kern_db VALUES (NULL, ?, ?, ?, ?, ?)", row)
        assert list(rows(path))[-1] == row
    assert "ok, 3 objects for gfx90a (1 not ELF" in cli("verify", path).stdout
    assert repr(row[1]) in cli("list", path).stdout
    assert os.listdir(tmp_path) == ["gfx90a68.ukdb"]


@pytest.mark.parametrize("name", [KDB, KPACK])
def test_a_file_that_is_not_whole_is_one_message(dist, tmp_path, name):
    data, path = (dist / name).read_bytes(), tmp_path / os.path.basename(name)
    cases = [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (bz2.compress(data), "bunzip2" if name == KDB else "does not start as a kpack"),
        *((data[:size], "cut short") for size in (20, len(data) // 2, len(data) - 9)),
    ]
    for content, words in cases:
        path.write_bytes(content)
        cli("verify", path).refused(path.name, words)
        cli("diff", path, dist / name).refused(path.name, words)


def test_no_flipped_bit_in_a_kpack_gives_a_traceback_or_wrong_code(dist, tmp_path):
    def objects(path):
        return {payload.code for payload in open_file(str(path)).objects()}

    data, path, sound, refused = (dist / KPACK).read_bytes(), tmp_path / KPACK, objects(dist / KPACK), 0
    for position in range(len(data)):
        path.write_bytes(data[:position] + bytes([data[position] ^ 1 << position % 8]) + data[position + 1 :])
        try:
            assert objects(path) <= sound
        except ArchiveError:
            refused += 1
    assert refused > 0.9 * len(data)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda toc: toc.update(compression_scheme="lz4"), "unknown compression 'lz4'"),
        (lambda toc: toc.update(gfx_arches=["gfx942"]), "gfx_arches does not list"),
        (lambda toc: toc["toc"]["scale/factor=1#0"]["gfx90a"].update(ordinal=9), "not there"),
        (lambda toc: toc["toc"]["scale/factor=1#0"]["gfx90a"].update(ordinal=1), "SHA-256"),
        (lambda toc: toc["toc"]["scale/factor=1#0"]["gfx90a"].update(original_size=1 << 40), "outside the limit"),
    ],
)
def test_a_faulty_kpack_is_named(dist, tmp_path, change, words):
    cli("verify", with_toc(dist, tmp_path / KPACK, change)).refused(KPACK, words)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("test_noop.kpack", [("bin/testapp#0", "gfx900", 168), ("lib/libtest.so#0", "gfx900", 119)]),
        ("test_zstd.kpack", [("bin/hiptest#0", "gfx1100", 1018), ("lib/libhip.so#0", "gfx1100", 1019)]),
    ],
)
def test_rocm_kpacks_own_files(tmp_path, name, sizes):
    path = needs.shared_data() / "kpack" / name
    listed = cli("list", path, "--json").json
    assert [(each["name"], each["arch"], each["size"]) for each in listed[:2]] == sizes
    assert cli("inspect", path, "--json").json["entries"] == 3
    assert "ok, 3 objects" in cli("verify", path, "--arch", sizes[0][1]).stdout
    assert cli("extract", path, tmp_path).status == 0
    assert sorted(each.stat().st_size for each in tmp_path.iterdir()) == sorted(each["size"] for each in listed)
    assert "no change" in cli("diff", path, path).stdout
