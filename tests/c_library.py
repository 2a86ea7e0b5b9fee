"""Builds libkbake, and puts the same calls to it and to the Python reader."""

import fcntl
import json
import subprocess
import zlib
from collections import Counter
from dataclasses import asdict
from typing import NamedTuple

import kbake
import needs
from harness import REPOSITORY, environment
from kbake.archive.select import Text
from kbake.model.expression import ExpressionError

_SANITIZED = ["-DCMAKE_C_COMPILER=clang-22", "-DCMAKE_BUILD_TYPE=None"]
# Each build has CMake's options and the targets to make.
BUILDS = {
    "plain": (["-DCMAKE_C_COMPILER=gcc"], ["all"]),
    "memory": ([*_SANITIZED, "-DCMAKE_C_FLAGS=-g", "-DKBAKE_SANITIZE=address,undefined,fuzzer-no-link"], ["all"]),
    "threads": ([*_SANITIZED, "-DKBAKE_SANITIZE=thread"], ["contract"]),
}
_STATUSES = {
    kbake.NotApplicable: "not applicable",
    kbake.NoKernel: "no kernel",
    kbake.ArchiveError: "bad archive",
    ExpressionError: "expression failed",
    kbake.KbakeError: "bad argument",
}


def run(*argv, env=None, **options):
    """The output of a program that must succeed. A sanitizer's finding makes it fail."""
    done = subprocess.run(list(map(str, argv)), env=environment(env), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-6000:]
    return done.stdout


def build(name, parent):
    """The build's folder. The processes of one test run share it, and the first one makes it."""
    folder, (options, targets) = parent / f"libkbake-{name}", BUILDS[name]
    with open(parent / f"libkbake-{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            options = [*options, "-DKBAKE_WERROR=ON", "-DKBAKE_BUILD_TESTS=ON"]
            run(needs.program("cmake"), "-S", REPOSITORY / "runtime", "-B", folder, *options)
            run("cmake", "--build", folder, "--parallel", 2, "--target", *targets)
            (folder / "done").touch()
    return folder


class Outcome(NamedTuple):
    result: list
    status: str
    message: str

    @property
    def kind(self):
        """The origin of the first solution, or else the status."""
        has_solutions = self.result and isinstance(self.result[0], list)
        return self.result[0][1]["origin"] if has_solutions else self.status

    def agrees_with(self, other):
        """JSON tells 1 from true, which `==` does not."""
        return json.dumps(self[:2]) == json.dumps(other[:2])


class Calls:
    """A list of calls. Each query goes to the library that was opened last."""

    def __init__(self):
        self.calls = []

    def open(self, path=None, name=None, version=None, note=None):
        self.calls.append({"call": "open", "path": path and str(path), "name": name, "version": version, "note": note})

    def select(self, solver="s", **query):
        self.calls.append({"call": "select", "solver": solver, "problem": {}, **query})

    def candidates(self, solver="s", **query):
        self.calls.append({"call": "candidates", "solver": solver, "problem": {}, **query})

    def chdir(self, path):
        """Only for `in_c`."""
        self.calls.append({"call": "chdir", "path": str(path)})

    def in_c(self, build, env=None):
        lines = "".join(json.dumps(_marked(call)) + "\n" for call in self.calls)
        done = subprocess.run(
            [build / "tests/answer"], input=lines, env=environment(env), capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return [Outcome(*each) for each in json.loads(done.stdout)]

    def in_python(self):
        outcomes, library = [], None
        for call in self.calls:
            try:
                if call["call"] == "open":
                    library = library and library.close()
                    library = kbake.open(call["path"], name=call["name"], version=call["version"])
                    result = [library.name, library.version, list(library.archs), list(library.solvers)]
                else:
                    result = _ask(library, **call)
                outcomes.append(Outcome(result, "ok", ""))
            except kbake.KbakeError as error:
                outcomes.append(Outcome([], _STATUSES[type(error)], str(error)))
        if library:
            library.close()
        return outcomes

    def side_by_side(self, build):
        """Each call with the last `open`, and its outcomes in Python and in C."""
        for call, python, c in zip(self.calls, self.in_python(), self.in_c(build), strict=True):
            if call["call"] == "open":
                opened = call
            yield (opened, call), python, c

    def compare(self, build):
        """Asserts the same outcomes, and counts those of the queries by their kind."""
        kinds = Counter()
        for (opened, call), python, c in self.side_by_side(build):
            assert c.agrees_with(python), (opened, call, python, c)
            assert bool(c.message) == (c.status != "ok")
            kinds[c.kind] += call is not opened
        return kinds


def _marked(value):
    """A word goes to the C side as a list that holds its text."""
    if isinstance(value, dict):
        return {name: _marked(each) for name, each in value.items()}
    return [value] if isinstance(value, Text) else value


def _ask(library, call, solver, **query):
    if library is None:
        raise kbake.ArchiveError("it did not open")
    solutions = library.candidates(solver, **query) if call == "candidates" else [library.select(solver, **query)]
    return list(map(_plain, solutions))


def _plain(solution):
    """A checksum of its code, and the rest as `kbake select --json` has it."""
    checksum = zlib.adler32(b"".join(kernel.code for kernel in solution.kernels)) & 0xFFFF
    data = {name: value for name, value in asdict(solution).items() if name not in ("device", "constants")}
    for kernel in data["kernels"]:
        kernel["args"] = kernel["args"] and [arg._asdict() for arg in kernel["args"]]
        kernel["size"] = len(kernel.pop("code"))
    return [checksum, data]
