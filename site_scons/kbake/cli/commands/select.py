"""Show the solution that a device and a problem get."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import asdict

from kbake.archive.library import Library
from kbake.archive.select import Text
from kbake.model.display import add_json_option, entry_name, pairs, print_json, print_table
from kbake.model.errors import KbakeError, brief
from kbake.model.kernel import Kernel


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an archive, or a folder of them")
    parser.add_argument("solver", metavar="SOLVER", help="the solver's name")
    parser.add_argument("problem", metavar="FIELD=VALUE", nargs="*", default=[], help="the problem, such as m=1024")
    parser.add_argument("--arch", help="the device's target ID; needed where there are several archives")
    parser.add_argument("--num-cu", type=int, metavar="N", help="the device's multiprocessor count")
    parser.add_argument("--gpu", metavar="MODEL", help="the device's name, such as 'NVIDIA H200'")
    parser.add_argument("--config", action="append", metavar="PARAM=VALUE", help="ask for one config; repeat it")
    parser.add_argument("--name", help="the package, where a folder holds several")
    parser.add_argument("--version", help="the version, where a folder holds several")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    solution = Library(arguments.path, name=arguments.name, version=arguments.version).select(
        arguments.solver,
        arch=arguments.arch,
        num_cu=_count_of(arguments.gpu) if arguments.gpu and arguments.num_cu is None else arguments.num_cu,
        gpu=arguments.gpu,
        problem=_values(arguments.problem),
        config=arguments.config and _values(arguments.config),
    )
    if arguments.json:
        data = asdict(solution)
        del data["device"], data["constants"]  # this command neither asks a device nor launches
        for kernel in data["kernels"]:
            kernel["size"] = len(kernel.pop("code"))
            kernel["args"] = kernel["args"] and [arg._asdict() for arg in kernel["args"]]
        print_json(data)
        return
    print(f"origin     {solution.origin}")
    print(f"config     {pairs(solution.config)}")
    print(f"arch       {solution.arch}, num_cu {solution.num_cu}")
    print(f"workspace  {solution.workspace_bytes} bytes")
    print_table(
        ("entry", "grid", "block", "shared", "sha256", "args"),
        (
            (entry_name(k.entry or "-"), _sizes(k.grid), _sizes(k.block), k.shared_bytes, k.sha256, _args(k))
            for k in solution.kernels
        ),
    )


def _values(words: Sequence[str]) -> dict[str, Text]:
    values = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals or name in values:
            raise KbakeError(f"cannot use {brief(word)}; give each name once, as in m=1024")
        values[name] = Text(text)
    return values


def _args(kernel: Kernel) -> str:
    return ", ".join(arg.name if arg.value is None else str(arg.value) for arg in kernel.args or ()) or "-"


def _sizes(sizes: Sequence[int] | None) -> str:
    return "x".join(map(str, sizes or "-"))


def _count_of(model: str) -> int | None:
    from kbake.importers.destination import Destination  # which loads YAML

    device = Destination(os.curdir, force=False).device_named(model, None, None)
    return device.num_cu if device else None
