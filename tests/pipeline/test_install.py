"""`scons install`, and finding what it installed."""

import os
import shutil
import stat

import pytest

import kbake
from harness import cli, hip
from installing import scons_as_user, tree

FOLDER = "usr/share/kbake/lib"


@pytest.fixture
def stage(scale, tmp_path, monkeypatch):
    """Where `scale` installs, and `kbake.open` looks."""
    scale.variables |= {"DESTDIR": tmp_path / "stage", "PREFIX": "/usr"}
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path / "stage/usr/share"))
    return tmp_path / "stage"


def listed(project, slug):
    return (project.root / f"build/install/lib-{slug}.files").read_text().splitlines()


def test_install_builds_what_is_missing_and_lists_each_archs_files(scale, stage):
    assert scale.build("install", "arch=gfx90a:xnack+,gfx1100", umask=0o077).compiled
    assert listed(scale, "gfx90a-xnack-on") == [f"/{FOLDER}/lib-1.0-gfx90a:xnack+.kbake"]
    assert listed(scale, "gfx1100") == [f"/{FOLDER}/lib-1.0-gfx1100.kbake"]
    assert tree(stage) == {f"{FOLDER}/{name}": data for name, data in tree(scale.root / "dist").items()}
    assert {stat.S_IMODE(path.stat().st_mode) for path in stage.rglob("*")} == {0o644, 0o755}


def test_a_second_install_does_nothing_unless_a_file_was_damaged(scale, stage):
    scale.build("-n", "install")
    assert not stage.exists()
    scale.build("install")
    installed = tree(stage)
    assert scale.build("install").report["written"] == []
    assert scale.scons("-q", "install").status == 0
    (stage / FOLDER / "lib-1.0-gfx90a.kbake").write_bytes(b"damaged")
    assert scale.scons("-q", "install").status == 1
    scale.build("install")
    assert tree(stage) == installed


def test_each_way_to_name_the_place(scale, tmp_path):
    for arguments, env, place, final in [
        (["DESTDIR=a"], {"DESTDIR": "unused"}, "a/usr/local/share", "/usr/local/share"),
        (["PREFIX=/opt/my rocm/"], {"DESTDIR": "b/"}, "b/opt/my rocm/share", "/opt/my rocm/share"),
        (["DESTDIR=c", "PREFIX=/usr", "DATADIR=/data"], {}, "c/data", "/data"),
        (["DESTDIR=d", "PREFIX=/../usr", "DATADIR=lib"], {}, "d/usr/lib", "/usr/lib"),
        (["PREFIX=e"], {"DESTDIR": None}, "e/share", f"{scale.root}/e/share"),
    ]:
        scale.build("install", *arguments, env=env)
        assert (scale.root / place / "kbake/lib/lib-1.0-gfx90a.kbake").is_file()
        assert listed(scale, "gfx90a") == [f"{final}/kbake/lib/lib-1.0-gfx90a.kbake"]


def test_a_relative_prefix_below_destdir_is_refused_before_any_compile(scale, stage):
    assert not scale.scons("install", "PREFIX=usr").refused("PREFIX=usr", "absolute").compiled


def test_install_asks_for_an_arch(scale, stage):
    scale.scons("install", "arch=").refused("no arch is named")


def test_a_moved_tree_still_resolves(scale, stage, tmp_path, monkeypatch):
    scale.build("install")
    moved = stage.rename(tmp_path / "elsewhere")
    shutil.rmtree(scale.root)
    monkeypatch.setenv("XDG_DATA_DIRS", f"/nowhere:{moved}/usr/share")
    for kernels in (kbake.open(moved / FOLDER), kbake.open("lib"), kbake.open(name="lib", version="1.0")):
        assert kernels.select("scale", num_cu=104, problem={"n": 1024}).config == {"factor": 2}
    assert cli("verify", "lib", "--arch", "gfx90a").status == 0


def test_separate_installs_share_no_file_and_overlaid_equal_the_joint_one(scale, tmp_path):
    archs = {"gfx90a:xnack+": "gfx90a-xnack-on", "gfx1100": "gfx1100"}
    scale.build("install", f"arch={','.join(archs)}", "format=kdb,kpack", f"DESTDIR={tmp_path}/joint")
    apart = {}
    for arch, slug in archs.items():
        alone = scale.copy(tmp_path / f"build-{slug}")
        for place in (slug, "overlaid"):
            alone.build("install", f"arch={arch}", "format=kdb,kpack", f"DESTDIR={tmp_path / place}")
        files = tree(tmp_path / slug)
        assert sorted(f"/{name}" for name in files) == listed(alone, slug) == listed(scale, slug)
        assert not files.keys() & apart.keys()
        apart |= files
    assert apart == tree(tmp_path / "overlaid") == tree(tmp_path / "joint")


def test_installing_one_arch_brings_no_other_and_no_removed_kernel(scale, stage):
    scale.solver("old", "kernels: [{source: old.hip}]", old_hip=hip("old"))
    scale.build("arch=gfx90a,gfx1100")
    shutil.rmtree(scale.root / "kernels/old")
    scale.build("install")
    assert list(tree(stage)) == [f"{FOLDER}/lib-1.0-gfx90a.kbake"]
    assert kbake.open("lib").solvers == ("scale",)
    assert cli("verify", "lib", "--json").json["archives"][0]["objects"] == 2


def test_another_version_replaces_the_installed_one_for_every_arch(scale, stage):
    scale.build("install", "arch=gfx90a,gfx1100", "version=1.0-rc1")
    (stage / FOLDER / "notes.txt").write_text("mine")
    for version in ("1.0", "0.9"):
        assert "removed" in scale.build("install", f"version={version}").stdout
        assert sorted(os.listdir(stage / FOLDER)) == [f"lib-{version}-gfx90a.kbake", "notes.txt"]
        assert kbake.open("lib").version == version


def test_a_narrower_build_replaces_its_own_arch_only(scale, stage):
    scale.build("install", "arch=gfx90a,gfx1100")
    scale.build("install", "configs=defaults")
    kernels = kbake.open("lib")
    assert kernels.archs == ("gfx1100", "gfx90a")
    assert kernels.select("scale", arch="gfx90a", num_cu=104, problem={"n": 1024}).origin == "default"


def test_exports_are_installed_with_their_arch_and_leave_with_it(scale, stage):
    def exports():
        return {name for name in tree(stage / FOLDER) if name.endswith((".kdb", ".kpack"))}

    for arch in ("gfx90a:xnack+", "gfx90a:xnack-", "gfx90a"):
        scale.build("install", "format=kdb,kpack,wheel", f"arch={arch}")
    others = {"kdb/gfx90a_xnack.kdb", "kdb-xnack-off/gfx90a.kdb", *(f"kpack/lib_gfx90a:xnack{x}.kpack" for x in "+-")}
    assert exports() == {"kdb/gfx90a.kdb", "kpack/lib_gfx90a.kpack", *others}
    assert tree(stage / FOLDER)["kdb/gfx90a.kdb"] == tree(scale.root / "dist")["lib-1.0-kdb/gfx90a.kdb"]
    names = ["kdb/gfx90a.kdb", "kpack/lib_gfx90a.kpack", "lib-1.0-gfx90a.kbake", "lib-1.0-gfx90a.kbake.exports"]
    assert listed(scale, "gfx90a") == [f"/{FOLDER}/{name}" for name in names]
    scale.build("install", "format=kdb", "kdb_names=per-cu", "num_cu=104")
    assert exports() == {"kdb/gfx90a68.kdb", *others}
    scale.build("install", "format=kpack", "version=2.0")
    assert exports() == {"kpack/lib_gfx90a.kpack"}
    scale.build("install", "version=2.0")
    assert os.listdir(stage / FOLDER) == ["lib-2.0-gfx90a.kbake"]


def test_a_failed_install_leaves_the_earlier_one_as_it_was(scale, stage):
    scale.build("install")
    before = tree(stage)
    (stage / FOLDER / "lib-2.0-gfx1100.kbake").mkdir()
    scale.scons("install", "arch=gfx90a,gfx1100", "version=2.0").refused("cannot install", "in the way", "DESTDIR=")
    assert tree(stage) == before
    scale.write("kernels/include/inner.h", "#ifdef __gfx1100__\n#error broken\n#endif\n#define BIAS 10\n")
    scale.scons("-k", "install", "arch=gfx90a,gfx1100", "version=3.0").refused("broken")
    assert tree(stage) == before
    assert listed(scale, "gfx90a") == [f"/{FOLDER}/lib-1.0-gfx90a.kbake"]


def test_a_failed_first_install_leaves_no_folder(scale, stage):
    scale.write("build/install", "a file where the lists belong")
    scale.scons("install").refused("cannot install", "build/install")
    assert not stage.exists()


def test_only_cleaning_install_uninstalls(scale, stage):
    scale.build("install", "arch=gfx90a,gfx1100")
    scale.build("-c")
    assert len(tree(stage)) == 2
    scale.build("-c", "install")
    assert list(tree(stage)) == [f"{FOLDER}/lib-1.0-gfx1100.kbake"]
    scale.build("-c", "install", "arch=")
    assert tree(stage) == tree(scale.root / "dist") == tree(scale.root / "build/install") == {}


def test_a_larger_build_can_join_the_install_to_its_own(scale, stage):
    scale.replace("SConstruct", '"MIT")', '"MIT", standalone=False)\nAlias("install", "lib-install")')
    scale.build()
    assert not stage.exists()
    scale.build("install")
    assert list(tree(stage)) == [f"{FOLDER}/lib-1.0-gfx90a.kbake"]


def test_no_network_git_or_pip_and_nothing_writable_but_the_named_folders(scale, tmp_path):
    home, out, programs = tmp_path / "home", tmp_path / "out", tmp_path / "programs"
    for folder in (home, programs):
        folder.mkdir()
    closed = [home, scale.root, *scale.root.rglob("*")]
    for path in closed:
        path.chmod(0o555)
    try:
        places = [f"build_dir={out}/build", f"dist_dir={out}/dist", f"DESTDIR={out}/stage"]
        env = {"HOME": home, "PATH": programs, "XDG_CACHE_HOME": None}
        scons_as_user(scale, 1234, env=env, check=False).refused("cannot write", "build_dir=")
        scons_as_user(scale, 1234, *places, env=env)
        scons_as_user(scale, 1234, *places, "install", env=env)
    finally:
        for path in closed:
            path.chmod(0o755)
    assert cli("verify", out / "stage/usr/local/share/kbake/lib").status == 0
