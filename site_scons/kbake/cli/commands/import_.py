"""Turn MIOpen's or Tensile's tuning into solver folders, or MIOpen's kernel keys into a list."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from kbake.cli.display import add_json_option, print_json, print_table
from kbake.model.errors import KbakeError
from kbake.model.quantity import counted
from kbake.model.target import TargetId

if TYPE_CHECKING:
    from kbake.importers.draft import Tally


def configure(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="KIND")
    for name, summary, inputs, origin in (
        ("miopen", "Import perf DBs and find DBs.", "a perf DB or a find DB, plain or .bz2", "name"),
        ("tensile", "Import library logic.", "a logic file, or a folder of them", "header"),
    ):
        kind = kinds.add_parser(name, help=summary, description=summary)
        kind.add_argument("paths", metavar="PATH", nargs="+", help=inputs)
        kind.add_argument("-o", "--output", default="kernels", metavar="DIR", help="where the solvers go (kernels)")
        kind.add_argument("--arch", help=f"the target ID, in place of that in the file's {origin}")
        kind.add_argument("--num-cu", metavar="N", help=f"the CU count, in place of that in the file's {origin}")
        kind.add_argument("--force", action="store_true", help="replace tuning files that differ; never a solver.yaml")
        add_json_option(kind)
    summary = "List the keys of kernel DBs and logs, as JSON lines."
    keys = kinds.add_parser("keys", help=summary, description=summary)
    keys.add_argument("paths", metavar="PATH", nargs="+", help="a .kdb, a .ukdb or a MIOPEN_LOG_LEVEL=6 log, or .bz2")
    keys.add_argument("-o", "--output", metavar="FILE", help="where the list goes (standard output)")
    keys.add_argument("--force", action="store_true", help="replace the file if it differs")


def run(arguments: argparse.Namespace) -> None:
    if arguments.kind == "keys":
        _import_keys(arguments)
    else:
        _import_tuning(arguments)


def _import_keys(arguments: argparse.Namespace) -> None:
    from kbake.importers.destination import write_list
    from kbake.importers.keys import read_keys

    text, tallies = read_keys(arguments.paths)
    _refuse_nothing(bool(text), tallies, "key")
    if arguments.output:
        if os.path.exists(arguments.output) and any(os.path.samefile(arguments.output, p) for p in arguments.paths):
            raise KbakeError(f"{arguments.output} is also an input; choose another --output")
        write_list(arguments.output, text.encode(), force=arguments.force)
    else:
        sys.stdout.write(text)
    print(*_account(tallies, "key"), sep="\n", file=sys.stderr)


def _import_tuning(arguments: argparse.Namespace) -> None:
    from kbake.importers.destination import Destination
    from kbake.importers.draft import parse_num_cu
    from kbake.importers.miopen import read_miopen
    from kbake.importers.tensile import read_tensile

    arch = None if arguments.arch is None else TargetId.parse(arguments.arch)
    num_cu = None if arguments.num_cu is None else parse_num_cu(arguments.num_cu, "--num-cu")
    destination = Destination(arguments.output, force=arguments.force)
    haul = (read_miopen if arguments.kind == "miopen" else read_tensile)(arguments.paths, arch, num_cu, destination)
    _refuse_nothing(bool(haul.drafts), haul.tallies, "row")
    lacking = destination.write(haul)
    solvers = [
        {"name": name, "rows": sum(map(len, d.rows.values())), "instances": len(d.instances), "lacks": lacking[name]}
        for name, d in sorted(haul.drafts.items())
    ]
    if arguments.json:
        print_json({"files": list(map(_as_json, haul.tallies)), "solvers": solvers, "notes": haul.notes})
        return
    print(*_account(haul.tallies, "row"), sep="\n", end="\n\n")
    print_table(
        ("solver", "rows", "instances", "solver.yaml lacks"),
        ((s["name"], s["rows"], s["instances"], ", ".join(lacking[str(s["name"])]) or "nothing") for s in solvers),
    )
    print(f"\n{counted(len(solvers), 'solver')} in {arguments.output}")
    if any(lacking.values()):
        print("The data cannot say what a solver.yaml lacks: add that, or remove the folder, before you build.")
    for note in haul.notes:
        print(f"note: {note}")


def _refuse_nothing(found: bool, tallies: Sequence[Tally], noun: str) -> None:
    if not found:
        raise KbakeError("\n".join(["nothing to import, so nothing is written", *_account(tallies, noun)]))


def _account(tallies: Sequence[Tally], noun: str) -> Iterator[str]:
    for tally in tallies:
        what = f"{tally.kind} for {tally.device}" if tally.device else tally.kind
        total = counted(tally.imported + tally.left_out.total(), noun)
        yield f"{tally.path} ({what}): imported {tally.imported:,} of {total}"
        for reason, count in tally.left_out.most_common():
            yield f"  {count:,} left out: {reason} (as at {tally.first[reason]})"


def _as_json(tally: Tally) -> dict[str, object]:
    return {
        "path": tally.path,
        "kind": tally.kind,
        "arch": tally.device and str(tally.device.arch),
        "num_cu": tally.device and tally.device.num_cu,
        "imported": tally.imported,
        "left_out": tally.left_out,
    }
