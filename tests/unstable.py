"""Runs programs in a root of Debian unstable, where ROCm is installed as a distribution installs it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import needs
from harness import REPOSITORY, Run

_SUDO = ["sudo"] if os.getuid() else []
# The mounts are made in a namespace that ends with the command, so even a test that is killed leaves none behind.
_MOUNT_OVERLAY = """
    root=$1 layers=$2; shift 2
    mount -t overlay -o "lowerdir=$root,upperdir=$layers/changes,workdir=$layers/work" overlay "$layers/root"
    mount --bind "$root/tmp" "$layers/root/tmp"
    exec "$@"
"""


class Unstable:
    """`folder` is a scratch folder within the root, as the tests see it. It holds a copy of kbake.

    `variables` are the whole environment of a command.
    """

    def __init__(self, root, folder):
        self.root, self.folder = root, folder
        self.variables = {"PATH": "/usr/bin", "PYTHONPATH": f"{self.inside(folder)}/python"}
        shutil.copytree(REPOSITORY / "site_scons/kbake", folder / "python/kbake")

    def inside(self, path):
        return "/" + str(path.relative_to(self.root))

    def run(self, folder, *argv):
        user = [f"--setuid={os.getuid()}", f"--setgid={os.getgid()}"] if _SUDO else []
        return self._run(folder, user, argv)

    def _run(self, folder, user, argv):
        enter = [*_SUDO, *self._enter(), f"--wd={self.inside(folder)}", *user]
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        done = subprocess.run([*enter, "/usr/bin/env", "-i", *variables, *argv], capture_output=True, text=True)
        return Run(done.returncode, done.stdout, done.stderr)

    def _enter(self):
        return ["unshare", "--mount-proc", f"--root={self.root}"]


class PrivateUnstable(Unstable):
    """The same root under an overlay, so that a test can install and remove packages without other tests seeing it."""

    def __init__(self, root, folder, layers):
        super().__init__(root, folder)
        self._layers = layers
        for name in ("changes", "work", "root"):
            (layers / name).mkdir()

    def run_as_root(self, folder, *argv):
        return self._run(folder, [], ["PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive", *argv])

    def _enter(self):
        mount = ["unshare", "--mount", "sh", "-ec", _MOUNT_OVERLAY, "sh", self.root, self._layers]
        return [*mount, "unshare", "--mount-proc", f"--root={self._layers}/root"]


@contextmanager
def unstable(find_root=needs.unstable_root):
    root = find_root().resolve()
    with tempfile.TemporaryDirectory(dir=root / "tmp") as folder:
        yield Unstable(root, Path(folder))


@contextmanager
def private():
    root = needs.unstable_root().resolve()
    layers = tempfile.mkdtemp()
    try:
        with tempfile.TemporaryDirectory(dir=root / "tmp") as folder:
            yield PrivateUnstable(root, Path(folder), Path(layers))
    finally:
        subprocess.run([*_SUDO, "rm", "-rf", "--one-file-system", layers], check=True)
