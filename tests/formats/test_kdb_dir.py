"""Kernel DBs in debs, rpms and `install`, with and without kdb_dir=."""

import pytest

import needs
from installing import run, tree

DB = "usr/lib/share/miopen/db"


def kdbs_in(package):
    if package.suffix == ".deb":
        paths = [line.split()[-1] for line in run("dpkg-deb", "-c", package).stdout.splitlines()]
    else:
        paths = run("rpm", "-qpl", package).stdout.split()
    return [path.lstrip("./") for path in paths if path.endswith(".kdb")]


@pytest.mark.parametrize(
    ("kdb_dir", "folder"), [("", "usr/share/kbake/lib/kdb"), (f"/{DB}/", DB), ("lib/share/miopen/db", DB)]
)
def test_each_archs_package_holds_its_kernel_db(scale, kdb_dir, folder):
    needs.program("dpkg-deb"), needs.program("rpmbuild")
    scale.build("arch=gfx90a,gfx90a:xnack+", "format=deb,rpm,kdb", f"kdb_dir={kdb_dir}")
    for suffix in ("deb", "rpm"):
        held = sorted(map(kdbs_in, scale.root.glob(f"dist/*.{suffix}")))
        assert held == [[], [f"{folder}/gfx90a.kdb"], [f"{folder}/gfx90a_xnack.kdb"]]


def test_a_package_follows_its_kernel_db(scale):
    needs.program("dpkg-deb")
    deb = scale.root / "dist/lib-gfx90a_1.0_all.deb"
    assert "kdb_dir= has no effect" in scale.build("format=deb", f"kdb_dir=/{DB}").stderr
    assert kdbs_in(deb) == []
    scale.build("format=deb,kdb", f"kdb_dir=/{DB}", "kdb_names=per-cu", deb.relative_to(scale.root))
    assert kdbs_in(deb) == [f"{DB}/gfx90a68.kdb", f"{DB}/gfx90a6e.kdb"]
    scale.scons("format=deb,kdb", "kdb_dir=/a %b").refused("kdb_dir='/a %b'", "letters, digits")


def test_install_shares_one_folder_among_archs_and_replaces_only_its_own_files(scale):
    folder = scale.root / "stage" / DB
    install = ("install", "format=kdb", "DESTDIR=stage", "PREFIX=/usr", f"kdb_dir=/{DB}")
    scale.build(*install)
    scale.build(*install, "arch=gfx1030", "kdb_names=per-cu", "num_cu=36")
    assert sorted(tree(folder)) == ["gfx1030_36.kdb", "gfx90a.kdb"]
    assert f"/{DB}/gfx90a.kdb\n" in (scale.root / "build/install/lib-gfx90a.files").read_text()
    scale.scons(*install, "arch=gfx90a:xnack-").refused("gfx90a.kdb is there already")
    (folder / "gfx1100.kdb").write_text("another package's")
    scale.scons(*install, "arch=gfx1100").refused("gfx1100.kdb is there already")

    scale.replace("kernels/include/inner.h", "10", "11")
    scale.build(*install, "arch=gfx1030")
    assert sorted(tree(folder)) == ["gfx1030.kdb", "gfx1100.kdb", "gfx90a.kdb"]
    scale.build("-c", *install, "arch=gfx90a,gfx1030")
    assert sorted(tree(folder)) == ["gfx1100.kdb"]
