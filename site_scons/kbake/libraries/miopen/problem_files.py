"""The files that list problems: MIOpenDriver's command lines, a perf DB or a find DB."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kbake.declare.sheet import MAX_MISTAKES
from kbake.importers.input_file import open_input
from kbake.libraries.miopen.driver_commands import find_commands
from kbake.libraries.miopen.driver_problems import problems_of
from kbake.libraries.miopen.importer.database import MAX_TEXT_BYTES, MiopenDatabase
from kbake.libraries.miopen.importer.problem_key import ProblemKey
from kbake.libraries.miopen.problem import (
    DATA_TYPES,
    FORWARD,
    ConvolutionProblem,
    Problem,
    Tensor,
    output_size,
    possible_remainders,
    smallest_input_size,
)
from kbake.model.errors import KbakeError, Mistakes, brief
from kbake.model.files import decode_text
from kbake.model.quantity import counted

MAX_PROBLEMS = 1_000_000
_SAVE_AS_UTF_8 = "save it as UTF-8, or keep only the commands, as `grep -a MIOpenDriver` does"
_DB_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*[0-9]+[-x][0-9]+[-x][\w-]+[ \t]*=", re.MULTILINE)


@dataclass
class ProblemList:
    places: dict[Problem, str] = field(default_factory=dict)
    """Each distinct problem, with the file and line that first name it."""
    warnings: list[str] = field(default_factory=list)
    """What the files hold that is not asked about."""
    gaps: list[str] = field(default_factory=list)
    """What MIOpen will still compile for, in words for the manifest."""
    varying: set[str] = field(default_factory=set)
    """The defines whose values differ between two runs of a program."""

    def describe(self, problem: Problem) -> str:
        return f"{problem.command()} ({self.places[problem]})"


def load_problems(files: Iterable[tuple[str, str]]) -> ProblemList:
    """`files` has each file's path, and the name under which messages show it."""
    found, mistakes = ProblemList(), Mistakes()
    for path, shown in files:
        with mistakes.at():
            try:
                _read(path, shown, found, mistakes)
            except KbakeError as error:
                raise KbakeError(str(error).replace(path, shown)) from None
    mistakes.check()
    return found


def _read(path: str, shown: str, found: ProblemList, mistakes: Mistakes) -> None:
    with open_input(path) as file:
        data = b"" if file.is_database else b"".join(file.chunks(MAX_TEXT_BYTES))
    if file.is_database or _DB_LINE.search(data, 0, 1 << 16):
        problems = _database_problems(path, shown, found.warnings)
    else:
        text = decode_text(shown, data, _SAVE_AS_UTF_8)
        if "\0" in text:
            raise KbakeError(f"{shown}: the file holds NUL bytes, as UTF-16 does; {_SAVE_AS_UTF_8}")
        problems = _command_problems(text, shown, found.warnings, mistakes)
    for problem, place in problems:
        found.places.setdefault(problem, place)
        if len(found.places) > MAX_PROBLEMS:
            raise KbakeError(f"{place}: there are over {MAX_PROBLEMS:,} problems; list fewer")


def _command_problems(text: str, shown: str, warnings: list[str], mistakes: Mistakes) -> Iterator[tuple[Problem, str]]:
    others: dict[str, list[int]] = defaultdict(list)
    seen = set()
    for command in find_commands(text):
        if command.operation and not command.is_covered:
            others[command.operation[:40]].append(command.line)
        elif command[1:] not in seen and len(mistakes) < MAX_MISTAKES:
            seen.add(command[1:])
            with mistakes.at(place := f"{shown}:{command.line}"):
                if not command.operation:
                    raise KbakeError(
                        "these flags belong to no command; join them to the line above, or start the line with conv"
                    )
                for problem in problems_of(command):
                    problem.check()
                    yield problem, place
    names = ", ".join(f"{name} ({len(lines):,}, from line {lines[0]})" for name, lines in others.items())
    if not seen:
        content = f"only {names}" if others else f"its first line is {brief(''.join(text.strip().splitlines()[:1]))}"
        raise KbakeError(
            f"{shown}: no line is a convolution or a batch norm; {content}. "
            "Give lines like `MIOpenDriver conv -n 32 -c 64 ...`, "
            "as MIOPEN_ENABLE_LOGGING_CMD=1 logs them, or a perf DB or find DB"
        )
    if others:
        count = counted(sum(map(len, others.values())), "line")
        remedy = "give the program as `program`, or its log under MIOPEN_LOG_LEVEL=6 as `keys`"
        warnings.append(f"{shown}: this leaves out {count}: {names}; for such operations, {remedy}")


def _database_problems(path: str, shown: str, warnings: list[str]) -> Iterator[tuple[Problem, str]]:
    database = MiopenDatabase(path)
    counts = database.counts
    numbers: dict[ProblemKey, int] = {}
    for key, number in (*((row.key, row.number) for row in database.rows), *database.keys_without_rows):
        numbers.setdefault(key, number)
    reasons = [reason for reason in counts.left_out if reason not in database.reasons_that_keep_the_key]
    faults = [(counts.first[reason], reason) for reason in reasons]
    left_out = sum(counts.left_out[reason] for reason in reasons)
    for key, number in numbers.items():
        try:
            yield from ((problem, f"{shown}, {counts.unit} {number}") for problem in _problems_of_key(key))
        except KbakeError as error:
            faults.append((number, str(error).partition(";")[0]))
            left_out += 1
    if faults:
        number, reason = min(faults)
        first = f"the first is {counts.unit} {number}, as {reason}"
        warnings.append(f"{shown}: MIOpen cannot be asked about {counted(left_out, 'record')}; {first}")


def _problems_of_key(key: ProblemKey) -> list[ConvolutionProblem]:
    """A key of a perf DB has no output size. With a stride, a backward one then stands for several problems."""
    types = re.findall("|".join(DATA_TYPES), key.data_type)
    if key.spatial_dim not in (2, 3) or "".join(types) != key.data_type or len(types) not in (1, 3):
        raise KbakeError("its data type or its number of dimensions is unknown")
    in_type, filter_type, out_type = types * (3 // len(types))
    read, window, pads, strides, dilations = (
        tuple(getattr(key, f"{name}_{axis}") for axis in "dhw"[-key.spatial_dim :])
        for name in ("in", "fil", "pad", "conv_stride", "dilation")
    )
    if min(*strides, key.group_count) < 1:
        raise KbakeError("a stride or the number of groups is below one")
    if key.is_dash_key:
        outputs = [(key.out_d or 0, key.out_h or 0, key.out_w or 0)[-key.spatial_dim :]]
    elif key.direction == FORWARD:
        outputs = [tuple(map(output_size, read, window, pads, strides, dilations))]
    else:
        smallest = tuple(map(smallest_input_size, read, window, pads, strides, dilations))
        outputs = [tuple(map(int.__add__, smallest, extra)) for extra in possible_remainders(strides)]
        outputs = [sizes for sizes in outputs if min(sizes) > 0] or outputs

    def layout(name: str | None) -> str:
        given = name or key.layout
        return given.replace("HW", "DHW") if key.spatial_dim == 3 and "D" not in given else given  # as in old DBs

    first = Tensor(in_type, layout(None), (key.batchsize, key.in_channels, *read), key.in_cast, key.in_strides)
    problems = []
    for sizes in outputs:
        lengths = (key.batchsize, key.out_channels, *sizes)
        second = Tensor(out_type, layout(key.out_layout), lengths, key.out_cast, key.out_strides)
        x, y = (first, second) if key.direction == FORWARD else (second, first)
        lengths = (y.lengths[1], x.lengths[1] // key.group_count, *window)
        w = Tensor(filter_type, layout(key.fil_layout), lengths, key.fil_cast, key.fil_strides)
        problems.append(ConvolutionProblem(key.direction, x, w, y, pads, strides, dilations, key.group_count))
        problems[-1].check()
    return problems
