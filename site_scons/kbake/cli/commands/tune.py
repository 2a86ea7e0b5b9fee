"""Time every candidate on this machine's GPU, and write the winners as tuning rows."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from kbake.model.display import add_json_option, pairs, print_json
from kbake.model.errors import KbakeError
from kbake.model.quantity import counted, parse_seconds

if TYPE_CHECKING:
    from kbake.tune.tuner import TunedProblem, Tuner


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("archive", metavar="ARCHIVE", help="an archive built with configs=all, or a folder of them")
    parser.add_argument("solver", metavar="SOLVER", help="the solver's name")
    parser.add_argument("--problems", metavar="FILE", required=True, help="CSV of the problem fields, or a miss log")
    parser.add_argument("--script", metavar="FILE", required=True, help="Python that makes inputs and a reference")
    parser.add_argument("--output", metavar="FILE", default="", help="by default tuning/ARCH.csv beside the script")
    parser.add_argument("--timeout", metavar="TIME", default="60", help="seconds for one candidate; by default 60")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from kbake.tune.tuner import Tuner

    timeout = parse_seconds(arguments.timeout)
    inputs = (arguments.archive, arguments.solver, arguments.problems, arguments.script)
    with Tuner(*inputs, arguments.output, timeout) as tuner:
        try:
            results = _measure(tuner, quiet=arguments.json)
        except KeyboardInterrupt:
            _say("kbake: interrupted; the same command resumes")
            raise
    if arguments.json:
        tuned = list(map(_plain, results))
        print_json({"device": tuner.device._asdict(), "output": tuner.output, "kept": tuner.kept, "tuned": tuned})
    for reason in tuner.passed_over:
        _say(f"passed over {reason}")
    if tuner.kept:
        _say(f"{counted(len(tuner.kept), 'problem')} had a timed row already; delete a row to measure it again")
    if tuner.arch != tuner.served_by:
        _say(f"the archive is for {tuner.served_by}, but the rows are for {tuner.arch}; build that arch to use them")
    if lost := [pairs(result.problem) for result in results if not result.winner]:
        raise KbakeError(f"no candidate gave the right result for {'; '.join(lost)}; check the script and the kernel")
    return 0


def _measure(tuner: Tuner, *, quiet: bool) -> list[TunedProblem]:
    from rich import console, progress

    device = tuner.device
    work = counted(tuner.candidate_count, "candidate")
    _say(f"tuning {work} on {device.name} ({device.arch}, num_cu {device.num_cu}) into {tuner.output}")
    columns = ("tuning", progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    screen = console.Console(stderr=True, soft_wrap=True)
    results = []
    with progress.Progress(
        *columns, console=screen, disable=not sys.stderr.isatty(), redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=tuner.candidate_count)
        for result in tuner.run(lambda: bar.advance(task)):
            results.append(result)
            heading = f"[{int(bar.tasks[0].completed)}/{tuner.candidate_count}] {pairs(result.problem)}"
            print(f"{heading}: {_verdict(result)}", file=sys.stderr if quiet else sys.stdout, flush=True)
    return results


def _verdict(result: TunedProblem) -> str:
    lines = ["no winner"]
    if result.winner:
        (solution, outcome), (present, before) = result.winner, result.trials[0]
        lines = [f"{pairs(solution.config) if solution.config else 'the default'}, {outcome.time_ms:.4g} ms"]
        if before.time_ms and outcome.time_ms:
            lines[0] += f", {before.time_ms / outcome.time_ms:.2f}x the {present.origin} config"
    lines += [f"  {o.status}: {pairs(s.config)}: {o.detail}" for s, o in result.trials if o.status != "ok"]
    return "\n".join(lines)


def _plain(result: TunedProblem) -> dict[str, object]:
    winner = result.winner
    return {
        "problem": result.problem,
        "config": winner and winner.solution.config,
        "time_ms": winner and winner.outcome.time_ms,
        "candidates": [{"config": s.config, "origin": s.origin, **o._asdict()} for s, o in result.trials],
    }


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
