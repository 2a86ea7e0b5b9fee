import subprocess
import sys

import kbake

env = Environment(tools=[kbake.generate])

if COMMAND_LINE_TARGETS == ["test"]:
    Exit(subprocess.call([sys.executable, "-m", "pytest", "--numprocesses=auto"]))

env.KernelPackage("demo", version=kbake.__version__)
