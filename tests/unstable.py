"""Runs programs in a root of Debian unstable, where ROCm is installed as a distribution installs it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import needs
from harness import REPOSITORY, Run


class Unstable:
    """`folder` is a scratch folder within the root, as the tests see it. It holds a copy of kbake."""

    def __init__(self, root, folder):
        self.root, self.folder = root, folder
        shutil.copytree(REPOSITORY / "site_scons/kbake", folder / "python/kbake")

    def inside(self, path):
        return "/" + str(path.relative_to(self.root))

    def run(self, folder, *argv):
        enter = ["unshare", "--mount-proc", f"--root={self.root}", f"--wd={self.inside(folder)}"]
        if os.getuid():
            enter = ["sudo", *enter, f"--setuid={os.getuid()}", f"--setgid={os.getgid()}"]
        variables = ["PATH=/usr/bin", f"PYTHONPATH={self.inside(self.folder)}/python"]
        done = subprocess.run([*enter, "/usr/bin/env", "-i", *variables, *argv], capture_output=True, text=True)
        return Run(done.returncode, done.stdout, done.stderr)


@contextmanager
def unstable():
    root = needs.unstable_root().resolve()
    with tempfile.TemporaryDirectory(dir=root / "tmp") as folder:
        yield Unstable(root, Path(folder))
