"""Start a project from existing kernels: write an SConstruct, and a solver.yaml for each kernel."""

import argparse

from kbake.model.display import printable
from kbake.model.target import TargetId


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="FILE", nargs="+", help="a source in HIP, CUDA, OpenCL C or Triton")
    parser.add_argument("--arch", help="the GPU to read the sources for; by default gfx90a or sm_80")


def run(arguments: argparse.Namespace) -> None:
    from kbake.importers.new_project import NewProject

    project = NewProject(arguments.arch and TargetId.parse(arguments.arch))
    project.read(arguments.paths)
    for path, is_new in project.write():
        print(f"wrote {path}" if is_new else f"kept {path}, which was there")
    for note in project.notes:
        print(printable(f"note: {note}"))
    print(f"Build with `scons arch={','.join(project.archs)}`, and then see to each `To do` in those files.")
