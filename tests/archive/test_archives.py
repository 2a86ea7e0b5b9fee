"""The archive format, and the commands that read it."""

import getpass
import hashlib
import multiprocessing
import os
import random
import shutil
import socket
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

import kbake
from harness import REPOSITORY, cli, hip
from kbake.archive import blocks
from rewriting import FORMAT_2, FORMAT_3, RELEASED, members, rewritten

GEMM = {"dtype": "f16", "m": 1024, "n": 1024, "k": 8192}


def test_an_archive_of_format_1_opens_whole():
    assert cli("verify", RELEASED).status == 0
    with kbake.open(RELEASED, name="lib", version="1.0") as library:
        tuned, default = (library.select("scale", problem={"n": n}) for n in (1024, 65))
    assert (tuned.origin, tuned.config, default.origin, default.kernels[0].grid) == (
        "tuned",
        {"factor": 2},
        "default",
        (2,),
    )
    assert len(cli("list", RELEASED, "--json").json) == 4


def test_an_archive_of_format_2_opens_whole():
    assert cli("verify", FORMAT_2).status == 0
    with kbake.open(FORMAT_2) as library:
        solutions = [library.select("scale", problem={"n": n}) for n in (1024, 65)]
    assert [(each.origin, each.config["factor"]) for each in solutions] == [("tuned", 2), ("nearest", 2)]
    entry = cli("list", FORMAT_2, "--json").json[0]["objects"][0]["entries"]["scale"]
    assert (entry["max_threads"], [(arg["offset"], arg["size"]) for arg in entry["args"]]) == (1024, [(0, 8)])


def test_an_archive_of_format_3_opens_whole():
    assert cli("verify", FORMAT_3).status == 0
    with kbake.open(FORMAT_3) as library:
        solution = library.select("scale", gpu="AMD Instinct MI250", problem={"n": 65})
    (kernel,) = solution.kernels
    assert (solution.origin, solution.config, kernel.cooperative) == ("nearest", {"factor": 3}, True)
    found = [(arg.offset, arg.value, arg.element, arg.strided) for arg in kernel.args]
    assert found == [(0, 128, "", False), (8, None, "i32", True)]


def test_an_arch_or_version_that_is_not_text_is_refused_as_such():
    with pytest.raises(kbake.KbakeError, match="give a str, not float"):
        kbake.open(RELEASED, version=1.0)
    with kbake.open(RELEASED) as library, pytest.raises(kbake.KbakeError, match="give a str, not bytes"):
        library.select("scale", arch=b"gfx90a", problem={"n": 1})


def test_no_flipped_bit_gives_a_reader_wrong_bytes(tmp_path):
    good, path = RELEASED.read_bytes(), tmp_path / "flipped.kbake"
    expected, refused = kbake.open(RELEASED).candidates("scale", problem={"n": 1024}), 0
    for position in range(len(good)):
        path.write_bytes(good[:position] + bytes([good[position] ^ 1 << position % 8]) + good[position + 1 :])
        try:
            with kbake.open(path) as library:
                assert library.candidates("scale", problem={"n": 1024}) == expected
        except kbake.ArchiveError:
            refused += 1
    assert refused > len(good) * 0.9


def test_the_same_inputs_give_the_same_bytes_anywhere(library, tmp_path):
    other = library.copy(tmp_path / "another földer")
    env = {"PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo", "LC_ALL": "C", "HOME": tmp_path}
    other.build("arch=gfx90a", "-j5", env=env, umask=0o077)
    assert other.archive().read_bytes() == library.archive().read_bytes()
    for name, data in members(other.archive()).items():
        text = zstandard.decompress(data) if name.endswith(".zst") else data
        for private in (
            tmp_path.parent,
            REPOSITORY,
            "site-packages",
            f"/{getpass.getuser()}/",
            f'"{socket.gethostname()}"',
        ):
            assert os.fsencode(private) not in text


def test_the_manifest_binds_version_sources_and_toolchain(library):
    manifest = library.manifest()
    sources = {each["path"]: each["sha256"] for each in manifest["solvers"]["gemm"]["sources"]}
    assert (
        sources["../include/tile.h"]
        == hashlib.sha256((library.root / "kernels/include/tile.h").read_bytes()).hexdigest()
    )
    assert manifest["package"] == {"name": "lib", "version": "1.0"}
    assert "clang version" in manifest["toolchain"]["clang"]["version"]
    with pytest.raises(kbake.ArchiveError, match=r"holds lib 1\.0, not 1\.1"):
        library.open(version="1.1")


def test_opening_reads_the_manifest_and_selecting_one_index_and_block(library, monkeypatch):
    read, original = [], zipfile.ZipFile.open
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda self, info: read.append(info.filename) or original(self, info))
    opened = kbake.open(library.archive())
    assert read == ["manifest.json"]
    for _ in range(2):
        opened.select("gemm", problem=GEMM)
    assert [name[:7] for name in read] == ["manifes", "index/g", "blocks/"]


def test_solvers_share_an_object_and_a_folder_may_hold_several_versions(project):
    for name in "ab":
        project.solver(name, "kernels: [{source: ../k.hip}, {source: own.hip}]", own_hip=hip(name))
    project.write("kernels/k.hip", hip("k"))
    assert project.build().report["compiled"] == 3
    stored = b"".join(
        zstandard.decompress(data) for name, data in members(project.archive()).items() if "blocks" in name
    )
    assert stored.count(b"\x7fELF") == 3 == cli("verify", project.archive(), "--json").json["archives"][0]["objects"]
    project.build("version=2")
    with pytest.raises(kbake.ArchiveError, match=r"several packages \(lib 1\.0, lib 2\)"):
        project.open()
    assert project.open(version="2").select("a").kernels[0] == project.open(version="2").select("b").kernels[0]


def test_one_changed_or_new_object_disturbs_only_its_own_block():
    chance, disturbed = random.Random(1), []
    objects = [(chance.randbytes(8), chance.randrange(5_000, 20_000)) for _ in range(5000)]

    def layout():
        priorities, sizes = zip(*objects, strict=True)
        return {tuple(objects[run.start : run.stop]) for run in blocks.split(sizes, priorities)}

    for _ in range(100):
        before, at = layout(), chance.randrange(len(objects))
        objects[at : at + 1] = chance.choice([[(objects[at][0], 9000)], [objects[at], (chance.randbytes(8), 9000)]])
        assert all(sum(size for _, size in block) <= blocks.BLOCK_BYTES for block in layout())
        disturbed.append(len(layout() - before))
    assert disturbed.count(1) >= 95
    assert max(disturbed) <= 3


def _read_in_child(opened, expected):
    for _ in range(20):
        for solver, problem in (("gemm", GEMM), ("saxpy", {"count": 1}), ("fill", {"count": 1})):
            opened.select(solver, arch="gfx90a", problem=problem)
    assert opened.select("gemm", arch="gfx90a", problem=GEMM) == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_sixteen_readers_of_a_read_only_folder(library, tmp_path):
    folder = shutil.copytree(library.root / "dist", tmp_path / "dist")
    folder.chmod(0o555)
    opened, expected = kbake.open(folder), library.open().select("gemm", arch="gfx90a", problem=GEMM)
    children = [
        multiprocessing.get_context("fork").Process(target=_read_in_child, args=(opened, expected)) for _ in range(16)
    ]
    for child in children:
        child.start()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(_read_in_child, [opened] * 16, [expected] * 16))
    assert [child.join() or child.exitcode for child in children] == [0] * 16
    assert sorted(os.listdir(folder)) == sorted(os.listdir(library.root / "dist"))


def test_inspect_list_select_and_extract(library, tmp_path):
    dist, archive = library.root / "dist", library.archive()
    assert "compiled in: channels" in cli("inspect", dist).stdout
    assert cli("inspect", archive, "--json").json["solvers"]["gemm"]["coverage"] == "complete"
    assert cli("list", archive).stdout.split("\n")[0].split()[-4:] == ["vgprs", "sgprs", "spills", "lds"]
    words = ["gemm", "--arch", "gfx90a:xnack-", "--num-cu", "104", *(f"{name}={value}" for name, value in GEMM.items())]
    chosen = cli("select", dist, *words, "--json").json
    assert (chosen["origin"], chosen["config"]["split_k"], chosen["workspace_bytes"]) == ("tuned", 4, 16 << 20)
    assert chosen["kernels"][1]["sha256"] in cli("select", dist, *words).stdout
    listed = {each["sha256"]: each for target in cli("list", archive, "--json").json for each in target["objects"]}
    assert listed[chosen["kernels"][0]["sha256"]]["entries"]["gemm"]["lds_bytes"] == 4 * 16 * (129 + 64)
    assert cli("extract", archive, tmp_path).status == 0
    assert {path.stem: hashlib.sha256(path.read_bytes()).hexdigest() for path in tmp_path.iterdir()} == {
        h: h for h in listed
    }
    cli("select", dist, *words[:-1], "k=big").refused("'k': 'big' is not a 64-bit integer")
    cli("verify", dist, "--arch", "gfx90a,gfx942").refused("no archive for gfx942")


BAD_FILES = {
    "empty": (lambda path: path.write_bytes(b""), "is empty"),
    "cut": (lambda path: path.write_bytes(RELEASED.read_bytes()[:-40]), "cut short or damaged"),
    "text": (lambda path: path.write_text("hello"), "not a kbake archive"),
    "pointer": (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"),
    "pipe": (os.mkfifo, "not a regular file"),
    "absent": (lambda path: None, "No such file"),
    "foreign": (lambda path: rewritten(RELEASED, path, lambda m, _: m.clear()), "no kbake manifest"),
    "newer": (lambda path: rewritten(RELEASED, path, lambda m, _: m.update(format_version=99)), "upgrade kbake"),
    "shapeless": (lambda path: rewritten(RELEASED, path, lambda m, _: m.update(profile=3)), "damaged in manifest.json"),
    "huge manifest": (
        lambda path: rewritten(RELEASED, path, lambda m, _: m.update(x=" " * (65 << 20))),
        "over the limit",
    ),
    "huge member": (
        lambda path: rewritten(RELEASED, path, lambda m, _: m["members"].update(x=["", 0, 1 << 40])),
        "over the limit",
    ),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_every_command_refuses_a_bad_file_in_one_line(tmp_path, kind):
    make, words = BAD_FILES[kind]
    make(path := tmp_path / "bad.kbake")
    for command, *more in (["inspect"], ["list"], ["verify"], ["extract", tmp_path], ["select", "scale", "n=1"]):
        assert len(cli(command, path, *more).refused(str(path), words).stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda manifest, parts: manifest.update(arch="gfx90a:xnack-"), "is for gfx90a, not gfx90a:xnack-"),
        (lambda manifest, parts: manifest["solvers"]["scale"].update(objects=3), "counts"),
        (lambda manifest, parts: manifest.pop("narrowed"), "'narrowed' is missing"),
        (lambda manifest, parts: parts.update(extra=b""), "exactly the members"),
        (lambda manifest, parts: parts.update({min(parts): zstandard.compress(b"other")}), "SHA-256"),
    ],
)
def test_verify_notices_a_well_formed_lie(tmp_path, change, words):
    cli("verify", rewritten(RELEASED, tmp_path / "lie.kbake", change)).refused(words)
