"""Archives that an earlier, a later or a faulty kbake wrote."""

import pytest

import kbake
from harness import cli
from kbake.archive.reader import Archive
from kbake.model import object_info
from rewriting import FORMAT_2, RELEASED, rewritten, with_indexes

EXTRA = {"later": [1, {"x": None}]}


def add_to_manifest(manifest, parts):
    solvers = manifest["solvers"].values()
    for each in (
        *(manifest, manifest["package"], manifest["profile"], manifest["narrowed"]),
        *(*manifest["toolchain"].values(), *manifest["members"].values()),
        *(*solvers, *(source for solver in solvers for source in solver["sources"])),
    ):
        each |= EXTRA
    for place in manifest["shared_objects"].values():
        place.append(EXTRA)


def add_to_index(index):
    solver = index["solver"]
    figures = [entry for entries in index["resources"] for entry in entries.values()]
    for each in (index, solver, *solver["problem"], *solver["params"], *solver["kernels"], *figures):
        each |= EXTRA
    lists = [each for part in ("rows", "variants", "objects", "places", "targets", "jobs") for each in index[part]]
    args = [arg for entry in figures for arg in entry.get("args", ())]
    for arg in args:
        arg += ["", 0, "", "", 0][len(arg) - 2 :]  # all but its offset and size are optional
    lists += [*solver["defaults"], solver["nearest"], *args]
    for _, _, _, defines, _, commands, key in index["jobs"]:
        lists += [*defines, *commands, key]
    for each in filter(None, lists):
        each.append(EXTRA)


def with_extras(source, path):
    return rewritten(with_indexes(source, path, add_to_index), path, add_to_manifest)


def assert_read_alike(source, copy, *selection):
    for command, *more in (["list"], ["select", *selection]):
        assert cli(command, copy, *more, "--json").json == cli(command, source, *more, "--json").json
    assert cli("inspect", copy, "--json").json["solvers"] == cli("inspect", source, "--json").json["solvers"]
    for command in (["verify"], ["diff", source, "--fail-on", "change"], ["report", "-o", copy.with_suffix(".html")]):
        run = cli(*command, copy)
        assert run.status == 0, run.output


@pytest.mark.parametrize("source", [RELEASED, FORMAT_2])
def test_unknown_keys_and_extra_items_are_ignored_everywhere(source, tmp_path):
    assert_read_alike(source, with_extras(source, tmp_path / "later.kbake"), "scale", "n=1024")


def test_they_are_ignored_in_shared_objects_and_nearest_rows_too(scale, tmp_path):
    scale.append("kernels/scale/solver.yaml", "nearest: {fields: [n]}\n")
    scale.solver("twin", "kernels: [{source: ../scale/scale.hip, include: [../include], defines: {FACTOR: 1}}]")
    scale.build()
    assert scale.manifest()["shared_objects"]
    copy = with_extras(scale.archive(), tmp_path / "later.kbake")
    assert_read_alike(scale.archive(), copy, "scale", "n=1000")
    assert kbake.open(copy).select("twin") == scale.open().select("twin")


def test_verify_compares_only_the_figures_that_the_writer_knew(tmp_path, monkeypatch):
    def forget(index):
        for entries in index["resources"]:
            del entries["scale"]["sgprs"]

    older = with_indexes(RELEASED, tmp_path / "older.kbake", forget)
    cli("verify", older).refused("other entry points")
    # Now `sgprs` stands for a field that came after this archive was written.
    first = tuple(name for name in object_info.ENTRY_FIELDS_SINCE[1] if name != "sgprs")
    monkeypatch.setattr(object_info, "ENTRY_FIELDS_SINCE", {1: first, 2: ("sgprs",)})
    assert cli("verify", older).status == 0
    assert [info.version for info in Archive(str(older)).index("scale").object_infos] == [1, 1]


def test_what_only_the_compiler_knew_is_selected_and_not_verified(tmp_path):
    def report(index):
        index["solver"]["kernels"][0]["block"] = []
        index["prebuilt"] = [1]
        for entries in index["resources"]:
            entries["scale"] |= {"block": [128], "shared_bytes": 4096}

    path = with_indexes(FORMAT_2, tmp_path / "reported.kbake", report)
    cli("verify", path).refused("number of prebuilt objects")
    rewritten(path, path, lambda manifest, _: manifest["solvers"]["scale"].update(prebuilt_objects=1))
    assert cli("verify", path).status == 0
    (kernel,) = kbake.open(path).select("scale", problem={"n": 1}).kernels
    assert (kernel.block, kernel.shared_bytes) == ((128,), 4096)
    infos = Archive(str(path)).index("scale").object_infos
    assert [(info.version, info.prebuilt) for info in infos] == [(2, False), (2, True)]


@pytest.mark.parametrize("lie", [{"max_threads": 64}, {"args": []}, {"kernarg_bytes": 4}, {"lds_bytes": 1024}])
def test_verify_compares_the_launch_facts_that_the_code_holds(tmp_path, lie):
    path = with_indexes(FORMAT_2, tmp_path / "lie.kbake", lambda index: index["resources"][0]["scale"].update(lie))
    cli("verify", path).refused("other entry points")


@pytest.mark.parametrize("part", ["configs", "rows", "variants", "objects", "places", "resources", "targets", "jobs"])
@pytest.mark.parametrize("wrong", ["text", [0.5] * 7])
def test_an_entry_of_the_wrong_shape_is_one_message(tmp_path, part, wrong):
    def spoil(index):
        index[part] = [[*wrong, *[None] * 6] if part == "jobs" else wrong for _ in index[part]]

    path = with_indexes(RELEASED, tmp_path / "faulty.kbake", spoil)
    cli("verify", path).refused("damaged in the index of scale")
    for command, *more in (["list"], ["select", "scale", "n=1024"], ["report", "-o", tmp_path / "report.html"]):
        run = cli(command, path, *more)
        assert len(run.stderr.splitlines()) == run.status, run.output


def test_selection_checks_only_the_entries_that_it_uses(tmp_path):
    path = with_indexes(RELEASED, tmp_path / "faulty.kbake", lambda index: index["objects"][0].clear())
    with kbake.open(path) as library:
        assert library.select("scale", problem={"n": 1024}).config == {"factor": 2}
        with pytest.raises(kbake.ArchiveError, match="'sha256' is missing"):
            library.select("scale", problem={"n": 1})
