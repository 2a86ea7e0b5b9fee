"""A library and a format are added as docs/architecture.md says: with files of their own, and an item in a list."""

import shutil

from harness import REPOSITORY, cli, hip

LIBRARY = """
from kbake.backends.interface import Variable
from kbake.libraries.interface import Library, Section

SECTION = Section("toy", "kbake.libraries.toy.provider:Toy", ("toy_bias",), {"type": "array"})
LIBRARY = Library(sections=(SECTION,), variables=(Variable("toy_bias", "what each value is raised by"),))
"""
PROVIDER = """
import os
from kbake.model.job import Job
from kbake.model.provided import Provided
from kbake.model.tool_version import ToolVersion
from kbake.plan.coverage import Coverage
from kbake.plan.listed import listed_solver
from kbake.plan.plan import Plan, Target, Variant

class Toy:
    def __init__(self, context):
        self._bias = context.variables.get("toy_bias", "0")

    def plan(self, document, arch, sources, files, findings):
        folder = os.path.dirname(document.path)
        solver = listed_solver(os.path.basename(folder), ("value",))
        plan = Plan(solver, "", arch, Coverage("partial", "toy"), arch.num_cu)
        for number, value in enumerate(document.top["toy"].texts()):
            defines = (("VALUE", f"{value}+{self._bias}"),)
            plan.jobs.append(Job(arch.target, folder, "hip", ("k.hip",), (), defines, ()))
            plan.targets.append(target := Target((), (value,), plan.counts, [number], "toy value"))
            plan.variants[variant := Variant(0, (value,))] = (number, "")
            plan.first_use.append((target, variant))
        plan.provided = Provided("toy", {"toy": ToolVersion("Toy 1", "0" * 64)}, record=self._bias)
        return plan

    def check(self, documents, arch, export, path):
        assert os.path.getsize(path)
"""
FORMAT = """
from pathlib import Path
from kbake.formats.interface import Export, Place

def exports(options):
    def export(target):
        text = " ".join(["bias", *(each.record for each in options.provided.get(target, ()))])
        write = lambda archives, path, workspace: Path(path).write_text(text)
        return Export(f"{target}.txt", (target,), text, write, place=Place("notes"))

    return [export(arch.target) for arch in options.archs]
"""


def test_a_toy_library_and_a_toy_format(project, tmp_path):
    shutil.copytree(REPOSITORY / "site_scons/kbake", project.root / "site_scons/kbake")
    for name, text in (
        ("libraries/toy/__init__", LIBRARY),
        ("libraries/toy/provider", PROVIDER),
        ("formats/note", FORMAT),
    ):
        project.write(f"site_scons/kbake/{name}.py", text)
    project.replace(
        "site_scons/kbake/libraries/registry.py", "LIBRARIES = (", "from . import toy\nLIBRARIES = (toy.LIBRARY, "
    )
    project.replace(
        "site_scons/kbake/formats/registry.py", "FORMATS = (", "FORMATS = (Format('note', 'kbake.formats.note'),"
    )
    project.solver("s", "toy: [1, 2]", k_hip=hip("k", "VALUE")).variables |= {"format": "kbake,note"}

    assert len(project.build().compiled) == 2
    assert project.build().report["ran"] == []
    assert len(project.build("install", "toy_bias=5", f"PREFIX={tmp_path}").compiled) == 2
    assert (tmp_path / "share/kbake/lib/notes/gfx90a.txt").read_text() == "bias 5"
    assert project.manifest()["toolchain"]["toy"]["version"] == "Toy 1"
    assert cli("select", project.archive(), "s", "value=2").status == 0
    project.write("kernels/s/solver.yaml", "toy: 1")
    project.scons().refused("solver.yaml:1: toy")
