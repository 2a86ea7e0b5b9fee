import subprocess
import sys

import kbake

env = Environment(tools=[kbake.generate])

if COMMAND_LINE_TARGETS in (["test"], ["test", "quick"]):
    tier = ["-m", "quick"] if "quick" in COMMAND_LINE_TARGETS else []
    Exit(subprocess.call([sys.executable, "-m", "pytest", "--numprocesses=auto", "--dist=worksteal", *tier]))

env.KernelPackage("demo", version=kbake.__version__)
