"""Projects that ask Debian's real MIOpen, in the root of Debian unstable."""

import json
import re
import textwrap

from harness import REPOSITORY, Project

LIBRARY = "/usr/lib/x86_64-linux-gnu/libMIOpen.so.1"


def conv(channels, flags="-F 1"):
    """A small 3x3 convolution, whose channels give it kernels of its own."""
    return f"MIOpenDriver conv -n 2 -c {channels} -H 16 -W 16 -k 8 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 {flags}\n"


class MiopenProject(Project):
    def __init__(self, system):
        super().__init__(system.folder / "project", {"arch": "gfx1030", "num_cu": "36"})
        self.system = system

    def declare(self, problems, **section):
        declaration = json.dumps({"miopen": {"problems": ["problems.txt"], **section}})
        return self.solver("conv", declaration, problems_txt=problems)

    def run(self, *argv):
        return self.system.run(self.root, *argv)

    def scons(self, *arguments):
        (report := self.root / "build/report.json").unlink(missing_ok=True)
        run = self.run("scons", "-Q", *(f"{name}={value}" for name, value in self.variables.items()), *arguments)
        run.report = json.loads(report.read_text()) if report.exists() else None
        return run

    def work(self, *arguments):
        """How many questions a build asked, how many jobs it compiled, and how many questions it checked."""
        report = self.build(*arguments).report
        return report["asked"], report["compiled"], report["checked"]

    def kbake(self, *arguments):
        return self.run("python3", "-m", "kbake", *arguments)

    def library(self, name, code):
        """A library that has the C code, and takes all else from the real MIOpen if the code includes dlfcn.h."""
        self.write(f"{name}.c", code)
        real = ["-Wl,--no-as-needed", LIBRARY] if "dlfcn.h" in code else []
        assert self.run("cc", "-shared", "-fPIC", f"{name}.c", *real, "-o", f"{name}.so").status == 0
        return f"miopen={name}.so"

    def program(self, text, **section):
        declaration = json.dumps({"miopen": {"program": ["python3", "train.py"], **section}})
        return self.solver("conv", declaration, train_py=f"import torch\nfrom torch import nn\n{textwrap.dedent(text)}")

    def find(self, target_id, num_cu, variables="", before="", after=""):
        """Runs a program of its own on the problems, twice with a home folder that is empty at first. Gives the log."""
        if not (self.root / "find").exists():
            self.write("find.c", (REPOSITORY / "benchmarks/miopen_find.c").read_text())
            assert self.run("cc", "-rdynamic", "find.c", "-lMIOpen", "-o", "find").status == 0
        settings = f"export HOME=$(mktemp -d -p $PWD) MIOPEN_LOG_LEVEL=6 {variables}"
        find = f"{before} ./find {target_id} {num_cu} {after} < kernels/conv/problems.txt"
        return self.run("sh", "-ec", f"{settings}; MIOPEN_FIND_MODE=NORMAL {find}; {find}")


def looked_up(log, outcome):
    """The keys in a log of MIOpen's that have the outcome "Successfully loaded" or "Unable to load"."""
    return set(re.findall(f'{outcome} binary for: "(.*)"; args: (.*)', log.stderr))
