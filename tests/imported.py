"""Reads what `kbake import` wrote, and finishes it as a user would."""

import csv
import re

from harness import cli, hip

KERNELS = "kernels:\n  - source: ../kernel.hip\n"


def run_import(kind, output, *arguments):
    """The report of an import that succeeds."""
    run = cli("import", kind, *arguments, "--output", output, "--json")
    assert run.status == 0, run.output
    return run.json


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def finish(project, kernels=KERNELS):
    """Takes up each suggested default, and gives each solver a kernel."""
    project.write("kernels/kernel.hip", hip("run", "VALUE", "#ifndef VALUE\n#define VALUE 0\n#endif"))
    for path in project.root.glob("kernels/*/solver.yaml"):
        path.write_text(re.sub("(?m)^# default:", "default:", path.read_text()) + kernels)
