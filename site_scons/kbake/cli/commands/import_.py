"""Turn another library's tuning into solver folders, or kernel keys into a list."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from kbake.libraries.registry import IMPORTERS
from kbake.model.display import add_json_option, print_json, print_table
from kbake.model.errors import KbakeError
from kbake.model.quantity import counted
from kbake.model.target import TargetId

if TYPE_CHECKING:
    from kbake.importers.result import ImportResult, RowCounts


class _SolverSummary(NamedTuple):
    name: str
    rows: int
    instances: int
    lacks: list[str]


def configure(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="KIND")
    for name, summary, inputs, _, origin in IMPORTERS.values():
        kind = kinds.add_parser(name, help=summary, description=summary)
        kind.add_argument("paths", metavar="PATH", nargs="+", help=inputs)
        if not origin:
            kind.add_argument("-o", "--output", metavar="FILE", help="where the list goes (standard output)")
            kind.add_argument("--force", action="store_true", help="replace the file if it differs")
            continue
        kind.add_argument("-o", "--output", default="kernels", metavar="DIR", help="where the solvers go (kernels)")
        kind.add_argument("--arch", help=f"the target ID, in place of that in the file's {origin}")
        kind.add_argument("--num-cu", metavar="N", help=f"the CU count, in place of that in the file's {origin}")
        kind.add_argument("--force", action="store_true", help="replace tuning files that differ; never a solver.yaml")
        add_json_option(kind)


def run(arguments: argparse.Namespace) -> None:
    # The importers load YAML and SQLite, so they are imported only here: every other command loads this module too.
    importer = IMPORTERS[arguments.kind]
    (_import_tuning if importer.device_from else _import_keys)(arguments, resolve_name(importer.function))


def _import_keys(arguments: argparse.Namespace, read_keys: Callable[..., tuple[str, list[RowCounts]]]) -> None:
    from kbake.importers.destination import write_list

    text, files = read_keys(arguments.paths)
    _refuse_nothing(bool(text), files, "key")
    if arguments.output:
        if os.path.exists(arguments.output) and any(os.path.samefile(arguments.output, p) for p in arguments.paths):
            raise KbakeError(f"{arguments.output} is also an input; choose another --output")
        write_list(arguments.output, text.encode(), force=arguments.force)
    else:
        sys.stdout.write(text)
    print(*_account(files, "key"), sep="\n", file=sys.stderr)


def _import_tuning(arguments: argparse.Namespace, read: Callable[..., ImportResult]) -> None:
    from kbake.importers.destination import Destination
    from kbake.importers.draft import parse_num_cu

    arch = None if arguments.arch is None else TargetId.parse(arguments.arch)
    num_cu = None if arguments.num_cu is None else parse_num_cu(arguments.num_cu, "--num-cu")
    destination = Destination(arguments.output, force=arguments.force)
    result = read(arguments.paths, arch, num_cu, destination)
    _refuse_nothing(bool(result.drafts), result.files, "row")
    lacking = destination.write(result)
    solvers = [
        _SolverSummary(name, sum(map(len, draft.rows.values())), len(draft.instances), lacking[name])
        for name, draft in sorted(result.drafts.items())
    ]
    if arguments.json:
        summaries = [solver._asdict() for solver in solvers]
        print_json({"files": list(map(_as_json, result.files)), "solvers": summaries, "notes": result.notes})
        return
    print(*_account(result.files, "row"), sep="\n", end="\n\n")
    print_table(
        ("solver", "rows", "instances", "solver.yaml lacks"),
        ((each.name, each.rows, each.instances, ", ".join(each.lacks) or "nothing") for each in solvers),
    )
    print(f"\n{counted(len(solvers), 'solver')} in {arguments.output}")
    if any(lacking.values()):
        print("The data cannot say what a solver.yaml lacks: add that, or remove the folder, before you build.")
    for note in result.notes:
        print(f"note: {note}")


def _refuse_nothing(found: bool, files: Sequence[RowCounts], noun: str) -> None:
    if not found:
        raise KbakeError("\n".join(["nothing to import, so nothing is written", *_account(files, noun)]))


def _account(files: Sequence[RowCounts], noun: str) -> Iterator[str]:
    for file in files:
        what = f"{file.kind} for {file.device}" if file.device else file.kind
        total = counted(file.imported + file.left_out.total(), noun)
        yield f"{file.path} ({what}): imported {file.imported:,} of {total}"
        for reason, count in file.left_out.most_common():
            yield f"  {count:,} left out: {reason} (as at {file.unit} {file.first[reason]})"


def _as_json(file: RowCounts) -> dict[str, object]:
    return {
        "path": file.path,
        "kind": file.kind,
        "arch": file.device and str(file.device.arch),
        "num_cu": file.device and file.device.num_cu,
        "imported": file.imported,
        "left_out": file.left_out,
    }
