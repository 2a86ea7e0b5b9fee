"""kbake's own Debian recipe, and then that of examples/packaging, built in Debian unstable as a distribution would.

The root has packages for other tests too, which could hide a missing dependency. So before each build, every package is
removed that the recipe does not ask for.
"""

import re
import sys
import tomllib

import pytest

import guides
import kbake
import unstable
from harness import REPOSITORY
from installing import SAXPY, run

APT = ["apt-get", "--yes", "--no-install-recommends", "-o", "Dpkg::Options::=--force-unsafe-io"]
REMOVE_THE_REST = [
    "--option=APT::Get::AutomaticRemove=true",
    "--option=APT::AutoRemove::RecommendsImportant=false",
    "--option=APT::AutoRemove::SuggestsImportant=false",
]
COUNT_ARCHS = """\
#include <kbake.h>
#include <stdio.h>

int main(void) {
    kbake_library *library;
    if (kbake_open("demo", NULL, NULL, &library, NULL) != KBAKE_OK) return 1;
    printf("%zu\\n", kbake_get_package(library)->arch_count);
}
"""


def succeeded(done):
    assert done.status == 0, done.output[-6000:]
    return done


def keep_only(root, recipe, *more):
    """Leaves what a build machine has, the recipe's build dependencies, and `more` packages."""

    def as_root(*argv):
        return succeeded(root.run_as_root(recipe, *argv))

    as_root("apt-mark", "auto", *as_root("apt-mark", "showmanual").stdout.split())
    as_root("apt-mark", "manual", "apt", "build-essential", *more)
    as_root(*APT, *REMOVE_THE_REST, "build-dep", "./")


def installed(root):
    listing = succeeded(root.run(root.folder, "dpkg-query", "--show", "-f", "${db:Status-Status} ${Package}\\n"))
    return set(re.findall(r"^installed (.*)", listing.stdout, re.MULTILINE))


def install(root, *packages):
    succeeded(root.run_as_root(root.folder, *APT, "install", *map(root.inside, packages)))


@pytest.fixture
def root():
    with unstable.private() as private:
        del private.variables["PYTHONPATH"]
        yield private


def test_kbake_is_built_and_installed_and_then_builds_the_example(root):
    source = root.folder / f"kbake-{kbake.__version__}"
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", root.folder, REPOSITORY)
    run("tar", "-xf", f"{source}.tar.gz", cwd=root.folder)

    keep_only(root, source)
    assert "hipcc" not in installed(root)
    succeeded(root.run(source, "dpkg-buildpackage", "-b", "--no-sign"))
    own = sorted(root.folder.glob("*.deb"))
    install(root, *own)

    keep_only(root, source / "examples/packaging", "libkbake-dev", "libkbake-tools", "pkgconf")
    assert not {"cmake", "python3-hatchling", "python3-shtab"} & installed(root)
    assert succeeded(root.run(root.folder, "kbake", "--version")).stdout == f"kbake {kbake.__version__}\n"
    helps = ["man/man1/kbake.1.gz", "bash-completion/completions/kbake", "zsh/vendor-completions/_kbake"]
    succeeded(root.run(root.folder, "ls", *(f"/usr/share/{path}" for path in helps)))
    guides.follow("examples/packaging/README.md", source, root.run)
    gfx1100, gfx90a, meta = examples = sorted(root.folder.glob("demo*.deb"))

    install(root, gfx1100)
    root.run(root.folder, "kbake", "verify", "demo", "--arch", "gfx90a,gfx1100").refused("no archive for gfx90a")
    install(root, gfx90a, meta)
    succeeded(root.run(root.folder, "kbake", "verify", "demo", "--arch", "gfx90a,gfx1100"))
    query = ["demo", *SAXPY, "--arch", "gfx90a"]
    selected = succeeded(root.run(root.folder, "kbake", "select", *query, "--json")).json
    assert selected["arch"] == "gfx90a"
    assert succeeded(root.run(root.folder, "kbake-select", *query)).json == selected

    (root.folder / "count.c").write_text(COUNT_ARCHS)
    link = "cc count.c $(pkgconf --cflags --libs kbake) -o count && ./count"
    assert succeeded(root.run(root.folder, "sh", "-c", link)).stdout == "2\n"

    run("lintian", "--fail-on=error", *own, *examples)


def test_the_recipe_has_the_projects_version_and_floors():
    assert (REPOSITORY / "debian/changelog").read_text().startswith(f"kbake ({kbake.__version__}-")
    control = (REPOSITORY / "debian/control").read_text()
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    for requirement in (*project["build-system"]["requires"], *project["project"]["dependencies"]):
        name, floor = requirement.split(">=")
        package = {"scons": "scons", "pyyaml": "python3-yaml"}.get(name, f"python3-{name}")
        assert f" {package} (>= {floor}),\n" in control
