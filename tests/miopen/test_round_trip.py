"""What MIOpen logs of a problem is the oracle for how kbake describes it to MIOpen, and for how it reads a log."""

import random

from kbake.libraries.miopen.problem_files import load_problems

LOGGING = """
import os
from contextlib import ExitStack
from kbake.libraries.miopen.problem_files import load_problems
from kbake.libraries.miopen.worker.convolution import Convolution
from kbake.libraries.miopen.worker.loaded import LoadedMiopen
from kbake.libraries.miopen.worker.messages import Device, Setup
from kbake.libraries.miopen.stand_in import build_stand_in

os.environ["MIOPEN_ENABLE_LOGGING_CMD"] = "1"
stand_in = build_stand_in([], os.getcwd(), "/usr/bin", lambda step: os.spawnv(os.P_WAIT, step.argv[0], step.argv))
miopen = LoadedMiopen(Setup("libMIOpen.so.1", stand_in, os.getcwd(), Device("gfx1100", 48, 32, 65536), "/nowhere"))
for problem in load_problems([("typed.txt", "")]).places:
    logged = []
    miopen._log.listener = lambda line: line.level == "Command" and logged.append(f"[{line.function}] {line.text}")
    with ExitStack() as cleanup:
        list(Convolution(miopen._miopen, problem, cleanup).run([1], with_buffers=False))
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


def test_miopens_log_of_a_problem_is_read_as_that_problem(asking):
    generator = random.Random(5)
    typed = asking.write("typed.txt", "".join(f"{random_command(generator)}\n" for _ in range(200)))
    run = asking.run("python3", "-c", LOGGING)
    assert run.status == 0, run.output
    problems = load_problems([(str(typed), "typed")]).places
    for problem, line in zip(problems, run.stdout.splitlines(), strict=True):
        assert problem in load_problems([(str(asking.write("logged.txt", line)), "logged")]).places, line
