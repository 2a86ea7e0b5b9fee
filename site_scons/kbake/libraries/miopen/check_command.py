"""Run MIOpen against a kernel DB, with no GPU, and list the problems and solvers for which it would compile.

The exit status is 3 if there are any.
"""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from kbake.execute.memory import Gate, available_memory
from kbake.execute.processes import Processes
from kbake.importers.input_file import open_input
from kbake.libraries.miopen.check import Verdict, check_kernel_dbs, solvers_by_problem
from kbake.libraries.miopen.databases import find_databases, with_own, write_databases
from kbake.libraries.miopen.declaration import SolverChoice, check_solver_name
from kbake.libraries.miopen.kdb.names import kernel_db_paths, parse_stem, stem
from kbake.libraries.miopen.kdb.reader import KernelDb, built_for
from kbake.libraries.miopen.library import LibrarySearch, find_library
from kbake.libraries.miopen.problem_files import ProblemList, load_problems
from kbake.libraries.miopen.use import own_folder
from kbake.libraries.miopen.worker.messages import NO_ASSEMBLY
from kbake.libraries.miopen.workers import Question, Workers, devices_of
from kbake.model.arch import Arch
from kbake.model.display import add_json_option, print_json, printable
from kbake.model.errors import KbakeError, brief
from kbake.model.quantity import counted, parse_seconds
from kbake.model.target import TargetId, targets_named
from kbake.plan.archs import SHIPPED_PROFILES, make_arch
from kbake.store.hashes import FileHashes
from kbake.store.snapshot import RecordingFiles, Snapshot

WOULD_COMPILE = 3
_WORKER_BYTES = 256 << 20


class _KernelDbFile(NamedTuple):
    name: str
    """The name under which MIOpen would look for it."""
    path: str
    """The path of its unpacked content."""
    folder: str
    target: TargetId
    num_cu: int | None


def configure(parser: argparse.ArgumentParser) -> None:
    def add_list(flag: str, metavar: str, help: str, *, required: bool = False) -> None:
        parser.add_argument(flag, metavar=metavar, action="append", default=[], required=required, help=help)

    parser.add_argument("path", metavar="KDB", help="a kernel DB, or a folder of them")
    add_list("--problems", "FILE", "MIOpenDriver command lines, a perf DB or a find DB", required=True)
    add_list("--db", "PATH", "the perf DBs and find DBs for MIOpen to use; by default those beside the kernel DB")
    add_list("--arch", "LIST", "the GPUs to check; by default those that the files are named after")
    add_list("--num-cu", "LIST", "their CU counts; by default those of each arch's profile")
    add_list("--solvers", "LIST", "only these of MIOpen's solvers")
    add_list("--exclude", "LIST", "leave these of MIOpen's solvers out")
    parser.add_argument(
        "--miopen", metavar="PATH", default="", help="the library, or its folder; by default the system's"
    )
    parser.add_argument("--timeout", metavar="TIME", help="for one problem; by default 60 seconds")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    files = RecordingFiles(Snapshot(FileHashes(os.getcwd(), os.devnull)))
    problems = load_problems((path, path) for path in arguments.problems)
    choice = SolverChoice(_words(arguments.solvers), _words(arguments.exclude))
    search = LibrarySearch(arguments.miopen, os.environ.get("LD_LIBRARY_PATH", ""), os.environ.get("ROCM_PATH", ""))
    timeout = (parse_seconds(arguments.timeout) or float("inf")) if arguments.timeout else None
    uses_assembly = os.environ.get(NO_ASSEMBLY) != "0"
    verdicts: dict[Arch, Verdict] = {}
    warnings = list(problems.warnings)
    with ExitStack() as stack:
        kdbs = [_kernel_db(path, stack) for path in kernel_db_paths(arguments.path)]
        threads = len(os.sched_getaffinity(0))
        processes = stack.enter_context(
            closing(Processes({}, float("inf"), Gate(threads, available_memory(), _WORKER_BYTES)))
        )
        library, scratch = find_library(search, files), processes.temporary_folder()
        workers = Workers(
            library, os.environ, lambda: processes, lambda: scratch, threads, lambda default: timeout or default
        )
        description = workers.describe()
        for kdb in kdbs:
            if (own := built_for(kdb.path)) and own[1] != (sha256 := files.state(workers.library)):
                raise KbakeError(
                    f"{kdb.name} is for {own[0]} ({own[1][:12]}), and {library} is MIOpen {description.version} "
                    f"({str(sha256)[:12]}), which may launch its kernels differently; build it again with that one"
                )
        for name in (*choice.only, *choice.excluded):
            check_solver_name(name, description.solvers)
        for arch in _archs(arguments, kdbs, files):
            beside = [kdb.folder for kdb in kdbs if stem(kdb.target) == stem(arch.target)]
            databases = find_databases(arguments.db or dict.fromkeys(beside), arch.target, files)
            warnings += databases.warnings if arguments.db else ()
            databases = with_own(databases, own_folder(library, description.db_folder), arch.target, files)
            write_databases(databases.files, os.getcwd(), folder := workers.new_folder())
            devices = devices_of(arch, uses_assembly=uses_assembly)
            questions = [Question(device, problem) for device in devices for problem in problems.places]
            verdicts[arch] = check_kernel_dbs(workers, folder, {kdb.name: kdb.path for kdb in kdbs}, questions, choice)
        if any(miss.key.name.endswith(".s.o") for each in verdicts.values() for miss in each.misses):
            warnings.append(f"if MIOpen will run with {NO_ASSEMBLY}=0, set that for this check too")
    if arguments.json:
        archs = [_as_json(arch, verdict, problems) for arch, verdict in verdicts.items()]
        print_json(
            {"miopen": description.version, "problems": len(problems.places), "archs": archs, "warnings": warnings}
        )
    else:
        for arch, verdict in verdicts.items():
            print(*map(printable, _lines(arch, verdict, problems, description.version)), sep="\n")
    sys.stdout.flush()
    for warning in dict.fromkeys(warnings):
        print(printable(f"kbake: warning: {warning}"), file=sys.stderr)
    if any(verdict.failures for verdict in verdicts.values()):
        raise KbakeError(f"{workers.library} gave no answer for some problems, so the check is not whole")
    return WOULD_COMPILE if any(verdict.misses for verdict in verdicts.values()) else 0


def _words(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,;]+", ",".join(texts)))


def _kernel_db(path: str, stack: ExitStack) -> _KernelDbFile:
    """A user's DB, a packed one and one of any name are checked as if they were the system's."""
    content = stack.enter_context(open_input(path))
    database = KernelDb(content.database_path() if content.is_database else path)
    if content.is_database and database.path != path:  # a copy, which may have a write-ahead log
        with content.database() as connection:
            connection.execute("PRAGMA journal_mode = DELETE")
    target, num_cu = parse_stem(os.path.basename(path).partition(".")[0]) or (TargetId.parse(database.archs[0]), None)
    if not path.endswith(".ukdb"):
        database.check()
    return _KernelDbFile(f"{stem(target, num_cu)}.kdb", database.path, os.path.dirname(path) or ".", target, num_cu)


def _archs(arguments: argparse.Namespace, kdbs: Sequence[_KernelDbFile], files: RecordingFiles) -> list[Arch]:
    from kbake.declare.profiles import load_profiles  # loads yaml and jsonschema, which --help does not need

    profiles = load_profiles(files, [SHIPPED_PROFILES, "arch_profiles"])
    if strays := [word for word in _words(arguments.num_cu) if not re.fullmatch("[1-9][0-9]{0,3}", word)]:
        raise KbakeError(f"--num-cu {brief(strays[0])}: give multiprocessor counts, such as 104,110")
    named = [target for word in _words(arguments.arch) for target in targets_named(word)]
    archs = []
    for target in dict.fromkeys(named or [kdb.target for kdb in kdbs]):
        if target.vendor != "amd" or target.is_generic or target.processor == "unknown":
            raise KbakeError(f"MIOpen knows no GPU {target}; name a processor such as gfx90a with --arch")
        own = [kdb.num_cu for kdb in kdbs if stem(kdb.target) == stem(target)]
        counts = [*map(int, _words(arguments.num_cu))] or ([] if None in own else [count for count in own if count])
        archs.append(make_arch(target, profiles, tuple(sorted(set(counts)))))
    return archs


def _lines(arch: Arch, verdict: Verdict, problems: ProblemList, version: str) -> list[str]:
    missing, by_problem = {miss.key for miss in verdict.misses}, solvers_by_problem(verdict.misses)
    outcome = f"would compile {len(missing):,}, for {len(by_problem):,}" if missing else "compiles none, for any"
    lines = [
        f"{arch.target} with {', '.join(map(str, arch.num_cu))} CUs: MIOpen {version} finds "
        f"{counted(len(verdict.hits), 'kernel')} and {outcome} of {counted(len(problems.places), 'problem')}"
    ]
    lines += [f"  {problems.describe(problem)}: {', '.join(solvers)}" for problem, solvers in by_problem.items()]
    lines += [f"  {problems.describe(problem)}: no answer: {cause}" for problem, cause in verdict.failures.items()]
    if solvers := ", ".join(sorted(verdict.blas_solvers)):
        lines.append(f"  These also call rocBLAS, whose kernels are outside a kernel DB: {solvers}")
    return lines


def _as_json(arch: Arch, verdict: Verdict, problems: ProblemList) -> dict[str, object]:
    return {
        "arch": str(arch.target),
        "num_cu": arch.num_cu,
        "hits": len(verdict.hits),
        "misses": [
            {
                "problem": miss.question.problem.command(),
                "place": problems.places[miss.question.problem],
                "num_cu": miss.question.device.num_cu,
                "solver": miss.solver,
                "config": miss.config,
                "kernel_name": miss.key.name,
                "kernel_args": miss.key.args,
            }
            for miss in verdict.misses
        ],
        "unanswered": [{"problem": problem.command(), "cause": cause} for problem, cause in verdict.failures.items()],
        "rocblas_solvers": sorted(verdict.blas_solvers),
    }
