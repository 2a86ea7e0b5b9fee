"""Scratch roots, and the programs that install into them."""

import os
import subprocess
import sys
from pathlib import Path

import needs
from harness import Run, environment

SAXPY = ("saxpy", "count=1")


def run(program, *arguments, env=None, check=True, **options):
    command = [needs.program(str(program)), *map(str, arguments)]
    done = subprocess.run(command, env=environment(env), capture_output=True, encoding="utf-8", **options)
    assert not (check and done.returncode), done.stdout + done.stderr
    return Run(done.returncode, done.stdout, done.stderr)


def tree(root):
    """Every file below a folder, with its bytes."""
    return {str(path.relative_to(root)): path.read_bytes() for path in Path(root).rglob("*") if path.is_file()}


def as_user(number):
    """A command prefix: another user, with no privilege and no network."""
    prefix = [needs.program("unshare"), "--net", f"--map-user={number}", f"--map-group={number}"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        needs.missing("user namespaces")
    return prefix


def scons_as_user(project, number, *arguments, **options):
    variables = [f"{name}={value}" for name, value in project.variables.items()]
    return run(*as_user(number), sys.executable, "-m", "SCons", *variables, *arguments, cwd=project.root, **options)


class Root:
    """An empty system with one package manager. `env` lets kbake find what that installs."""

    def __init__(self, format, path):
        self.format, self.path = format, Path(path)
        self.path.mkdir(parents=True)
        self.env = {"XDG_DATA_DIRS": self.path / "usr/share"}
        self.python = sys.executable
        if format == "deb":
            (self.path / "var/lib/dpkg/updates").mkdir(parents=True)
            (self.path / "var/lib/dpkg/status").touch()
        elif format == "wheel":
            run(sys.executable, "-m", "venv", "--without-pip", self.path)
            self.python = self.path / "bin/python"
            self.env = {"PYTHONPATH": os.pathsep.join(sys.path)}

    def install(self, *packages, check=True):
        verb = {"deb": ["--install"], "rpm": ["--upgrade"], "wheel": ["install", "--no-index"]}[self.format]
        return self._manage(*verb, *packages, check=check)

    def remove(self, name):
        self._manage(*{"deb": ["--purge"], "rpm": ["--erase"], "wheel": ["uninstall", "--yes"]}[self.format], name)

    def kbake(self, *arguments, check=True):
        return run(self.python, "-m", "kbake", *arguments, env=self.env, cwd=self.path, check=check)

    def opened(self, name):
        """The version and archs that `kbake.open` finds."""
        program = f"import kbake; found = kbake.open({name!r}); print(found.version, *sorted(found.archs))"
        return run(self.python, "-c", program, env=self.env, cwd=self.path).stdout.split()

    def _manage(self, *arguments, check=True):
        command = {
            "deb": ["dpkg", f"--root={self.path}", f"--log={self.path}/log", "--force-not-root", "--force-bad-path"],
            # rpm enters its root with chroot, which only root may do.
            "rpm": ["unshare", "--map-root-user", "rpm", f"--root={self.path}", "--dbpath=/var/lib/rpm"],
            "wheel": [sys.executable, "-m", "pip", "--isolated", f"--python={self.python}", "--no-cache-dir"],
        }[self.format]
        return run(*command, *arguments, check=check)
