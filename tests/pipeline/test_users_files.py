"""kbake removes and replaces only what it made."""

import os
import shutil

from harness import cli


def test_building_and_cleaning_keep_a_users_files_in_the_build_folder(project):
    project.with_scale().replace(
        "kernels/scale/solver.yaml", "entry: scale", "entry: scale\n    options: [-save-temps]"
    )
    name = project.names()[0]
    mine = ["scratch/a", "files/a", "files/lib/a", "targets/a", f"targets/{name}/notes.txt"]
    for path in mine:
        project.write(f"build/{path}", "mine")
    project.build("package", name)
    project.replace("kernels/include/inner.h", "10", "11")
    project.build("package", name)
    assert len(list(project.root.glob("build/files/lib/*/0/*"))) > 2
    project.build("-c", name)
    assert os.listdir(project.root / "build/targets" / name) == ["notes.txt"]
    project.build("-c")
    left = [path for tree in ("scratch", "files", "targets") for path in project.root.glob(f"build/{tree}/**/*")]
    assert {str(path.relative_to(project.root / "build")) for path in left} == {*mine, "files/lib", f"targets/{name}"}


def test_another_programs_report_is_neither_replaced_nor_removed(project):
    report = project.with_scale().write("work/report.json", '{"mine": true}')
    project.scons("build_dir=work").refused("work/report.json is not kbake's")
    project.scons("build_dir=work", "configs=bad").refused("configs")
    project.build("-c", "build_dir=work")
    assert report.read_text() == '{"mine": true}'


def test_gc_keeps_a_file_that_is_only_named_like_an_entry(project):
    project.with_scale().build()
    stranger = project.write(f"build/store/ab/{'ab' * 32}", "another tool's cache")
    assert cli("gc", project.root / "build", "--max-size", "0").status == 0
    assert list(project.root.glob("build/store/*/*")) == [stranger]


def test_an_install_keeps_a_renamed_copy_of_an_archive(project, tmp_path):
    project.with_scale().build("install", prefix := f"PREFIX={tmp_path}/usr")
    folder = tmp_path / "usr/share/kbake/lib"
    shutil.copy(project.archive(), folder / "lib-known-good.kbake")
    project.build("install", prefix, "version=2")
    assert sorted(os.listdir(folder)) == ["lib-2-gfx90a.kbake", "lib-known-good.kbake"]
