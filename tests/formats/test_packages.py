"""format=deb,rpm,wheel, tried with each format's own tools."""

import email
import os
import re
import shutil
import sys
import zipfile

import pytest
from packaging.metadata import Metadata
from packaging.version import Version

import needs
from harness import REPOSITORY, Project, cli
from installing import SAXPY, Root, run, scons_as_user, tree
from kbake.formats import deb, rpm, wheel
from kbake.formats.interface import ExportOptions
from kbake.model.errors import KbakeError
from kbake.model.package import Package

FORMATS = ["deb", "rpm", "wheel"]
ALL = "format=deb,rpm,wheel"
LICENSE = "Copyright 2026 Example maintainers\n\nThe text of the licence.\n"
SLUGS = ("gfx90a-xnack-on", "gfx90a-xnack-off")


@pytest.fixture(autouse=True, scope="module")
def tools():
    needs.program("dpkg-deb"), needs.program("rpmbuild")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The example library: with every optional argument, and a nightly before it with none."""
    project = Project(tmp_path_factory.mktemp("packages"))
    shutil.copytree(REPOSITORY / "kernels", project.root / "kernels")
    project.variables |= {"arch": "gfx90a:xnack+,gfx90a:xnack-", "format": "deb,rpm,wheel"}
    project.build("version=1.0~20260131", "dist_dir=nightly")
    project.write("LICENSE", LICENSE)
    maintainer = "Example maintainers <kernels@example.org>"
    describe(
        project, license_files="LICENSE", maintainer=maintainer, summary="Example kernels", url="https://example.org"
    )
    project.build()
    return project


def describe(project, name="lib", **arguments):
    arguments = {"version": "1.0", "license": "MIT", **arguments}
    call = f"Environment(tools=[kbake.generate]).KernelPackage({name!r}, **{arguments!r})"
    project.write("SConstruct", f"import kbake\n{call}\n")


def package(folder, format, name):
    pattern = {"deb": f"{name}_*.deb", "rpm": f"{name}-[0-9]*.rpm", "wheel": f"{name.replace('-', '_')}-*.whl"}[format]
    (path,) = folder.glob(pattern)
    return path


def metadata(path):
    with zipfile.ZipFile(path) as file:
        return file.read(next(name for name in file.namelist() if name.endswith("/METADATA"))).decode()


def file_name(module, name="lib", version="1.0"):
    return module.exports(ExportOptions(Package(name, version, "MIT"), [], (), {}, os.environ, "", str))[-1].path


def test_each_arch_gets_a_package_and_all_get_a_metapackage(built):
    names = ["lib", *(f"lib-{slug}" for slug in SLUGS)]
    assert set(tree(built.root / "dist")) == {
        *(f"{name}_1.0_all.deb" for name in names),
        *(f"{name}-1.0-1.noarch.rpm" for name in names),
        *(f"{name.replace('-', '_')}-1.0-py3-none-any.whl" for name in names),
    }
    assert built.build().report["written"] == []


@pytest.mark.parametrize("format", FORMATS)
def test_two_archs_install_side_by_side_and_verify(built, tmp_path, format):
    root = Root(format, tmp_path / "root")
    for slug in SLUGS:
        root.install(package(built.root / "dist", format, f"lib-{slug}"))
    files = {name: data for name, data in tree(root.path).items() if not name.startswith("bin/")}
    assert not [name for name, data in files.items() if data.startswith(b"\x7fELF")]
    assert list(files.values()).count(LICENSE.encode()) == 2
    root.kbake("verify", "lib", "--arch", "gfx90a:xnack+,gfx90a:xnack-")
    for sign in "+-":
        chosen = root.kbake("select", "lib", *SAXPY, "--arch", f"gfx90a:sramecc+:xnack{sign}", "--json").json
        assert chosen["arch"] == f"gfx90a:xnack{sign}"
    root.remove(f"lib-{SLUGS[0]}")
    assert root.opened("lib") == ["1.0", "gfx90a:xnack-"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_release_upgrades_its_nightly_one_arch_at_a_time(built, tmp_path, format):
    root = Root(format, tmp_path / "root")
    root.install(*(package(built.root / "nightly", format, f"lib-{slug}") for slug in SLUGS))
    assert root.opened("lib") == ["1.0~20260131", "gfx90a:xnack+", "gfx90a:xnack-"]
    root.install(package(built.root / "dist", format, f"lib-{SLUGS[0]}"))
    assert root.opened("lib") == ["1.0", "gfx90a:xnack+"]
    assert len(list(root.path.glob("[ul][si][rb]/**/*.kbake"))) == 2


@pytest.mark.parametrize("format", ["deb", "rpm"])
def test_the_metapackage_needs_every_arch(built, tmp_path, format):
    root = Root(format, tmp_path / "root")
    meta, first, second = (package(built.root / "dist", format, "lib" + end) for end in ("", *(f"-{s}" for s in SLUGS)))
    root.install(first, meta, check=False).refused(f"lib-{SLUGS[1]}")
    root.install(first, second, meta)


def test_extras_choose_the_wheels(built, tmp_path):
    root = Root("wheel", tmp_path / "root")
    root.install("--find-links", built.root / "dist", f"lib[{SLUGS[1]}]")
    assert root.opened("lib") == ["1.0", "gfx90a:xnack-"]
    root.install("--find-links", built.root / "dist", "lib[all]")
    assert root.opened("lib") == ["1.0", "gfx90a:xnack+", "gfx90a:xnack-"]


def test_wheels_have_valid_metadata_and_records(built, tmp_path):
    for path in built.root.glob("*/*.whl"):
        assert Metadata.from_email(metadata(path), validate=True).license_expression == "MIT"
    run(
        sys.executable,
        "-m",
        "wheel",
        "unpack",
        "-d",
        tmp_path,
        package(built.root / "dist", "wheel", "lib-" + SLUGS[0]),
    )
    assert cli("verify", next(tmp_path.glob("*/kbake_packages/lib"))).status == 0


@pytest.mark.parametrize("folder", ["dist", "nightly"])
def test_lintian_and_rpmlint_find_no_error(built, folder):
    run("lintian", "--fail-on=error", *(built.root / folder).glob("*.deb"))
    said = run("rpmlint", *(built.root / folder).glob("*.rpm"), check=False).stdout
    assert "3 packages and 0 specfiles checked" in said
    assert set(re.findall(r": E: (\S+)", said)) == {"no-signature"}


@pytest.mark.parametrize("early", ["1.2.0~20260131", "1.2.0a20260131", "1.2.0-20260131", "1.2.0rc1", "1.2.0.dev3"])
def test_a_nightly_sorts_before_its_release_and_after_the_last(early):
    versions = ["1.1.9", early, "1.2.0"]
    a, b, c = (file_name(deb, version=each).split("_")[1] for each in versions)
    run("dpkg", "--compare-versions", a, "lt", b), run("dpkg", "--compare-versions", b, "lt", c)
    a, b, c = (file_name(rpm, version=each).split("-")[1] for each in versions)
    assert (
        run("rpm", "--eval", f"%{{lua: print(rpm.vercmp('{a}', '{b}'), rpm.vercmp('{b}', '{c}'))}}").stdout.count("-1")
        == 2
    )
    a, b, c = (Version(file_name(wheel, version=each).split("-")[1]) for each in versions)
    assert a < b < c


@pytest.mark.parametrize(
    ("version", "for_systems", "for_python"),
    [
        ("1.2~20260131", "1.2~20260131", "1.2a20260131"),
        ("1.2-20260131", "1.2~20260131", "1.2a20260131"),
        ("1.2a20260131", "1.2~a20260131", "1.2a20260131"),
        ("1.2-rc1", "1.2~rc1", "1.2rc1"),
        ("1.2rc1~20260131", "1.2~rc1~20260131", "1.2rc1.dev20260131"),
        ("1.2.dev3", "1.2~~dev3", "1.2.dev3"),
        ("1.2.post1", "1.2.0post1", "1.2.post1"),
        ("1.2+rocm6.2", "1.2+rocm6.2", "1.2+rocm6.2"),
    ],
)
def test_names_and_versions_take_each_formats_spelling(version, for_systems, for_python):
    assert [file_name(module, "My_Lib", version) for module in (deb, rpm, wheel)] == [
        f"my-lib_{for_systems}_all.deb",
        f"My_Lib-{for_systems}-1.noarch.rpm",
        f"my_lib-{for_python}-py3-none-any.whl",
    ]


@pytest.mark.parametrize(
    "module, field, value",
    [
        (deb, "name", "x"),
        (deb, "version", "v1"),
        (rpm, "version", "1.0-1"),
        (wheel, "name", "lib++"),
        (wheel, "version", "1.x"),
        (wheel, "version", "1.0~post1"),
    ],
)
def test_what_a_format_cannot_spell_is_refused(module, field, value):
    with pytest.raises(KbakeError, match=f"cannot have the {field} '{re.escape(value)}'"):
        file_name(module, **{field: value})


@pytest.mark.parametrize("epoch", ["1769817600", "0"])
def test_the_bytes_are_the_same_wherever_and_whoever(scale, tmp_path, epoch):
    scale.write("LICENSE", LICENSE)
    describe(scale, license_files=["LICENSE"], summary="Noyaux précompilés")
    other = scale.copy(tmp_path / "an 'odd' folder")
    env = {"SOURCE_DATE_EPOCH": epoch, "TZ": "UTC", "LC_ALL": "C", "PYTHONHASHSEED": 1}
    scale.build(ALL, "arch=gfx90a,gfx1100", "-j1", env=env, umask=0o022)
    other.write(".rpmmacros", "%_binary_filedigest_algorithm 1\n%vendor Somebody\n")
    env |= {"TZ": "NZST-12", "LC_ALL": "C.UTF-8", "PYTHONHASHSEED": 2, "HOME": other.root, "USER": "other"}
    scons_as_user(other, 1234, "compile", "arch=gfx1100,gfx90a", "-j4", env=env, umask=0o077)
    other.root = env["HOME"] = env["TMPDIR"] = other.root.rename(tmp_path / "100%{name} $(false) folder")
    scons_as_user(other, 1234, ALL, "arch=gfx1100,gfx90a", "-j4", env=env, umask=0o077)
    first, second = tree(scale.root / "dist"), tree(other.root / "dist")
    assert len(first) == len(second) == 9
    assert [name for name in first if first[name] != second[name]] == []


def test_the_projects_text_stays_text(scale, tmp_path):
    text = f"%post 100% %{{name}} %%{{ %(touch {tmp_path}/ran) $(touch {tmp_path}/ran) `x` ${{misc:Depends}} é \\"
    fields = {
        "summary": text,
        "license": text,
        "maintainer": f"{text} <a@example.org>",
        "url": "https://example.org/%{name}%20",
    }
    describe(scale, **fields)
    scale.build(ALL)
    dist = scale.root / "dist"
    query = "%{SUMMARY}\n%{LICENSE}\n%{PACKAGER}\n%{URL}\n%{CHANGELOGNAME}\n%{POSTIN}"
    said = run("rpm", "-qp", "--qf", query, f"--dbpath={tmp_path}/db", package(dist, "rpm", "lib")).stdout
    assert said.splitlines() == [*fields.values(), f"{fields['maintainer']} - 1.0-1", "(none)"]
    control = email.message_from_string(run("dpkg-deb", "--field", package(dist, "deb", "lib")).stdout)
    assert control["Description"].splitlines()[0] == text
    assert (control["Maintainer"], control["Homepage"]) == (fields["maintainer"], fields["url"])
    headers = email.message_from_string(metadata(package(dist, "wheel", "lib")))
    assert [headers[name] for name in ("Summary", "License", "Maintainer-email", "Home-page")] == [*fields.values()]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("field", ["license", "maintainer", "summary", "url"])
@pytest.mark.parametrize("value", ["a\nDepends: b", "a\rb", "a\u2028b", "a\0", " ", "a" * 1001, 5], ids=range(7))
def test_text_that_is_not_one_line_is_refused(field, value):
    with pytest.raises(KbakeError, match=f"bad {field} .* on one line"):
        Package("lib", "1.0", **{field: value})


def test_mistakes_are_told_before_any_compile(scale, tmp_path):
    for format, program in (("deb", "dpkg-deb"), ("rpm", "rpmbuild")):
        assert not scale.scons(f"format={format}", env={"PATH": tmp_path}).refused(program, "not on PATH").compiled
    assert not scale.scons(ALL, env={"SOURCE_DATE_EPOCH": "today"}).refused("SOURCE_DATE_EPOCH='today'").compiled
    for arguments, words in [
        ({"license_files": ["COPYING"]}, "cannot read COPYING"),
        ({"license_files": ["kernels"]}, "cannot read kernels"),
        ({"license_files": [1]}, "bad license_files 1"),
        ({"maintainer": "nobody"}, "bad maintainer 'nobody'"),
    ]:
        describe(scale, **arguments)
        assert not scale.scons(ALL).refused(words).compiled


def test_without_a_licence_the_packages_say_so(scale):
    describe(scale, license=None)
    assert "state no licence" in scale.build("format=wheel", env={"SOURCE_DATE_EPOCH": ""}).stderr
    assert "LicenseRef-not-stated" in metadata(package(scale.root / "dist", "wheel", "lib"))


def test_a_changed_licence_text_is_packaged_without_a_compile(scale):
    scale.write("LICENSE", LICENSE), scale.write("third party/LICENSE", "theirs")
    describe(scale, license_files=["LICENSE", "third party/LICENSE"])
    scale.build(ALL)
    scale.write("third party/LICENSE", b"\xef\xbb\xbfchanged\r\n")
    again = scale.build(ALL)
    assert (again.compiled, len(again.report["written"])) == ([], 6)
    with zipfile.ZipFile(package(scale.root / "dist", "wheel", "lib-gfx90a")) as file:
        texts = [file.read(name) for name in file.namelist() if "/licenses/" in name]
    assert texts == [LICENSE.encode(), b"\xef\xbb\xbfchanged\r\n"]
    scale.build("-c", ".", ALL)
    assert tree(scale.root / "dist") == {}


def test_a_failing_tool_leaves_the_last_packages_as_they_were(scale):
    scale.build("format=deb")
    before = tree(scale.root / "dist")
    scale.script("tools/dpkg-deb", 'for last; do :; done\necho half > "$last"\necho "disk on fire"\nexit 2')
    scale.scons("format=deb", env={"PATH": scale.root / "tools"}).refused(
        "dpkg-deb exited with status 2", "disk on fire"
    )
    assert tree(scale.root / "dist") == before
