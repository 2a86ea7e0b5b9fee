"""A short seeded run of runtime/tests/fuzz.c. With KBAKE_FUZZ_SECONDS set, it runs for that long instead."""

import json
import os
import random
import re
import subprocess

import random_packages
from harness import environment
from kbake.model.domain import spell
from rewriting import FORMAT_2, FORMAT_3, RELEASED

SEPARATOR = b"\n-- next part --\n"
MARK = "'<E>'"
WORDS = [
    *(" and ", " or ", "not ", " in ", " is None", " if ", " else ", "min(", "max(", "abs(", "str(", "ceil_div("),
    *(".startswith(", "//", "<<", ">>", "9223372036854775807", "-9223372036854775808", "arch.features", "inst.width"),
    *(
        "ratio",
        "manhattan",
        "null",
        "signed",
        "expression",
        "caller",
        ":xnack-",
        ":sramecc+",
        "sm_86",
        "not_applicable",
    ),
]


def line(package):
    query = package.query()
    words = [f"{name}={spell(value)[:20]}" for name, value in query["problem"].items()]
    words += [f":{name}={spell(value)}" for name, value in package.config().items()]
    return " ".join(["s", str(query["arch"]), str(query["num_cu"] or 0), *words]).replace("\n", "")


def first_inputs(folder):
    for number in range(40):
        package = random_packages.Package(f"fuzz/{number}")
        for parts in package.parts[:1]:
            parts.index["solver"]["workspace"] = MARK
            text = f"0 if {random_packages.expression(random.Random(number), depth=3)} else 1" if number % 2 else "tile"
            queries = "\n".join(line(package) for _ in range(4))
            texts = [queries, text, json.dumps(parts.manifest, separators=(",", ":")).removesuffix("}")]
            yield SEPARATOR.join([*(each.encode() for each in texts), parts.packed_index(), parts.block])
            if number < 4:
                yield parts.write(folder / "whole.kbake").read_bytes()
    yield from (RELEASED.read_bytes(), FORMAT_2.read_bytes(), FORMAT_3.read_bytes())


def test_no_input_makes_the_library_crash_leak_or_hang(sanitized, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    for number, data in enumerate(first_inputs(tmp_path)):
        (corpus / str(number)).write_bytes(data)
    (tmp_path / "words").write_text("".join(f'"{word}"\n' for word in WORDS))
    seconds = os.environ.get("KBAKE_FUZZ_SECONDS")
    length = f"-max_total_time={seconds}" if seconds else "-runs=2000"
    command = [sanitized / "tests/fuzz", "corpus", length, "-dict=words", "-timeout=20", "-max_len=8000"]
    command.append(f"-seed={os.environ.get('KBAKE_TEST_SEED', 1)}")
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-6000:]
    summary = re.search(r"#\d+\s+DONE +cov: (\d+).*", done.stderr)
    print(summary[0])
    # An input that stops at a checksum reaches a few hundred edges.
    assert int(summary[1]) > 1500
