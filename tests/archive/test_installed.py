"""Opening a package by its name."""

import shutil
import sys

import pytest

import kbake
from harness import Project

VERSIONS = ("1.9", "1.10~20260131", "1.10")


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("versions")).with_scale()
    for version in VERSIONS:
        project.build(f"version={version}")
    return project.root / "dist"


@pytest.fixture
def put(dist, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "prefix"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_DIRS", f"relative:{tmp_path}/first:{tmp_path}/second")

    def put(folder, version):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(dist / f"lib-{version}-gfx90a.kbake", tmp_path / folder)

    return put


def test_each_place_hides_those_after_it(put):
    places = [
        "lib",
        "site/kbake_packages/lib",
        *(f"{x}/kbake/lib" for x in ("prefix/share", "home", "first", "second")),
    ]
    put("relative/kbake/lib", "1.10")
    for number, place in enumerate(reversed(places)):
        put(place, VERSIONS[number % 2])
        assert kbake.open("lib").version == VERSIONS[number % 2]
    assert kbake.open(name="lib").version == VERSIONS[0]


def test_a_folder_of_the_same_name_without_archives_does_not_hide_the_package(put, tmp_path):
    (tmp_path / "lib").mkdir()
    with pytest.raises(kbake.ArchiveError, match=r"no \.kbake file here"):
        kbake.open("lib")
    put("first/kbake/lib", "1.9")
    assert kbake.open("lib").version == "1.9"
    for path in ("./lib", tmp_path / "lib"):
        with pytest.raises(kbake.ArchiveError, match=r"no \.kbake file here"):
            kbake.open(path)


def test_the_newest_version_in_a_folder_wins(put):
    for version in VERSIONS:
        put("first/kbake/lib", version)
        assert kbake.open("lib").version == version


def test_a_version_is_looked_for_everywhere(put):
    put("first/kbake/lib", "1.10")
    put("second/kbake/lib", "1.9")
    assert kbake.open("lib", version="1.9").version == "1.9"
    with pytest.raises(kbake.ArchiveError, match=r"lib 2 is not installed, only 1.10 in .*first.* and 1.9 in"):
        kbake.open("lib", version="2")


def test_a_missing_package_is_told_with_the_places_searched(put):
    with pytest.raises(kbake.ArchiveError, match=r"lib: no such file or folder.*/first, .*XDG_DATA_DIRS"):
        kbake.open("lib")
    with pytest.raises(kbake.KbakeError, match="nothing to open"):
        kbake.open()
