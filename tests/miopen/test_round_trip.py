"""What MIOpen logs of a problem is the oracle for how kbake describes it to MIOpen, and for how it reads a log."""

import random

from kbake.libraries.miopen.problem_files import load_problems

LOGGING = """
import os
from contextlib import ExitStack
from kbake.libraries.miopen.problem_files import load_problems
from kbake.libraries.miopen.worker.convolution import Convolution
from kbake.libraries.miopen.worker.descriptors import Descriptors
from kbake.libraries.miopen.worker.batch_norm import run_batch_norm
from kbake.libraries.miopen.worker.loaded import LoadedMiopen
from kbake.libraries.miopen.worker.messages import Device, Setup
from kbake.libraries.miopen.shared_object import imported_functions
from kbake.libraries.miopen.stand_in import build_stand_in

os.environ["MIOPEN_ENABLE_LOGGING_CMD"] = "1"
imports = imported_functions("/usr/lib/x86_64-linux-gnu/libMIOpen.so.1")
stand_in = build_stand_in(imports, os.getcwd(), "/usr/bin", lambda step: os.spawnv(0, step.argv[0], step.argv))
miopen = LoadedMiopen(Setup("libMIOpen.so.1", stand_in, os.getcwd(), Device("gfx1100", 48, 32, 65536), "/nowhere"))
for problem in load_problems([("typed.txt", "")]).places:
    logged = []
    trace = miopen._new_trace()
    miopen._log.listener = lambda line: (
        logged.append(f"[{line.function}] {line.text}") if line.level == "Command" else trace.read(line)
    )
    with ExitStack() as cleanup:
        if hasattr(problem, "w"):
            list(Convolution(Descriptors(miopen._miopen, cleanup), problem).run([1], with_buffers=False))
        else:
            run_batch_norm(Descriptors(miopen._miopen, cleanup), problem)
    print(logged[0], flush=True)
os._exit(0)
"""


def random_command(generator):
    pick, groups, is_3d = generator.randint, generator.randint(1, 3), generator.random() < 0.3
    words = [generator.choice(["conv", "convfp16", "convbfp16"]), f"-n {pick(2, 9)} -g {groups}"]
    words += [f"-c {groups * pick(2, 5)} -k {groups * pick(2, 5)} -F {generator.choice([1, 2, 4])}"]
    for flags in ["H y p u l", "W x q v j", *["! @ $ # ^"] * is_3d]:
        sizes = (pick(12, 30), pick(2, 3), pick(0, 2), pick(1, 2), pick(1, 2))
        words += [f"-{flag} {size}" for flag, size in zip(flags.split(), sizes, strict=True)]
    words += ["-_ 3"] * is_3d + ["-m trans"] * (generator.random() < 0.3)
    layout = "NDHWC" if is_3d else "NHWC"
    return " ".join(words + [f"-I {layout} -f {layout} -O {layout}"] * (generator.random() < 0.3))


def random_batch_norm(generator):
    pick, is_3d = generator.randint, generator.random() < 0.3
    words = [
        generator.choice(["bnorm", "bnormfp16", "bnormbfp16"]),
        *(f"-{flag} {pick(2, 9)}" for flag in "ncHW" + "D" * is_3d),
    ]
    words += [f"-{flag} {pick(0, 1)}" for flag in "msr"] + [generator.choice(["-F 1", "-F 2", "-F 0 -b 1"])]
    return " ".join(words + ["-L NDHWC" if is_3d else "-L NHWC"] * (generator.random() < 0.3))


def test_miopens_log_of_a_problem_is_read_as_that_problem(each_miopen):
    asking, generator = each_miopen, random.Random(5)
    lines = (make(generator) for make in [random_command] * 200 + [random_batch_norm] * 60)
    typed = asking.write("typed.txt", "\n".join(lines))
    run = asking.run("python3", "-c", LOGGING)
    assert run.status == 0, run.output
    problems = load_problems([(str(typed), "typed")]).places
    for problem, line in zip(problems, run.stdout.splitlines(), strict=True):
        assert problem in load_problems([(str(asking.write("logged.txt", line)), "logged")]).places, line
