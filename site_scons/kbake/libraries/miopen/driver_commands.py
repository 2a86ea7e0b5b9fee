"""Reads MIOpenDriver's command lines, as people type them and as MIOpen logs them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kbake.libraries.miopen.problem import (
    DATA_TYPES,
    DIRECTION_BITS,
    FORWARD,
    LARGEST_NUMBER,
    OPERATIONS,
    VECTOR_LAYOUTS,
    Problem,
    Tensor,
    output_size,
    possible_remainders,
    smallest_input_size,
)
from kbake.model.errors import KbakeError, brief, suggest

MAX_COMMAND_LENGTH = 10_000

# Each flag's long name, with its short name and its default.
_FLAGS = {
    "batchsize": ("n", "100"), "in_channels": ("c", "3"), "out_channels": ("k", "32"), "group_count": ("g", "1"),
    "in_d": ("!", "32"), "in_h": ("H", "32"), "in_w": ("W", "32"),
    "fil_d": ("@", "3"), "fil_h": ("y", "3"), "fil_w": ("x", "3"),
    "pad_d": ("$", "0"), "pad_h": ("p", "0"), "pad_w": ("q", "0"),
    "conv_stride_d": ("#", "1"), "conv_stride_h": ("u", "1"), "conv_stride_w": ("v", "1"),
    "dilation_d": ("^", "1"), "dilation_h": ("l", "1"), "dilation_w": ("j", "1"),
    "trans_output_pad_d": ("%", ""), "trans_output_pad_h": ("Y", ""), "trans_output_pad_w": ("X", ""),
    "in_layout": ("I", ""), "fil_layout": ("f", ""), "out_layout": ("O", ""),
    "in_cast_type": ("U", "-1"), "wei_cast_type": ("R", "-1"), "out_cast_type": ("T", "-1"),
    "spatial_dim": ("_", "2"), "forw": ("F", "0"), "mode": ("m", "conv"), "pad_mode": ("z", "default"),
    "bias": ("b", "0"), "tensor_vect": ("Z", "0"), "vector_length": ("L", "1"), "math_type": ("M", "0"),
}  # fmt: skip
# These say how the driver runs, and change no kernel. Every solver is covered, whichever -S names.
_IGNORED = {
    "iter": "i", "verify": "V", "verification_cache": "C", "time": "t", "wall": "w", "search": "s", "printconv": "P",
    "dump_output": "o", "in_data": "d", "weights": "e", "in_bias": "a", "dout_data": "D", "solution": "S",
    "gpualloc": "G", "pad_val": "r",
}  # fmt: skip
_LONG_NAMES = {f"--{name}": name for name in (*_FLAGS, *_IGNORED)}
_LONG_NAMES |= {f"-{short}": name for name, (short, _) in _FLAGS.items()}
_LONG_NAMES |= {f"-{short}": name for name, short in _IGNORED.items()}

_NEXT_COMMAND = re.compile(r";|&&|(?=MIOpen\(\w+\))|(?=\bMIOpenDriver\b)")
_CONVOLUTION, _KNOWN_FLAG = "|".join(OPERATIONS), "|".join(map(re.escape, _LONG_NAMES))
_NAMED_PROGRAM = re.compile(
    rf"\bMIOpenDriver(?:\.exe)?[\"']?\s+((?:{_CONVOLUTION})(?=\s)|\w+(?=\s+-|\s*$))(.*)", re.IGNORECASE
)
# Without the program's name, a command must start its line, or have three of a convolution's flags.
_BARE_START = re.compile(
    rf"\W*(?:[0-9]+\s+)?((?i:{_CONVOLUTION})(?=\s+[-\u2010-\u2015\u2212])|\w+(?=\s+--?\S+\s+[0-9]+\s+-))(.*)"
)
_BARE_CONVOLUTION = re.compile(rf"(?<![\w-])({_CONVOLUTION})((?:\s+(?:{_KNOWN_FLAG})\s+\w+){{3}}.*)")
# The rest of a command that was wrapped, perhaps in the middle of a word.
_REST = re.compile(rf"[\s>]*(?:[^a-z\s]*[a-zA-Z]?\s+)?(?:[0-9]+\s+)?(?:{_KNOWN_FLAG})[=\s]\s*\w.*")
# Docker's logs and progress bars start with # too.
_COMMENT_LINE = re.compile(r"\s*#+(?![#0-9]|\s*\||\s+[0-9.]+%)")
_END = re.compile(r"[|&`]|\s[0-9]?>|\",")
"""Where the rest of a shell's line or the next cell of a table starts."""


class Command(NamedTuple):
    line: int
    operation: str
    """The operation, such as conv, convfp16 or bnorm."""
    arguments: str
    is_logged: bool
    """Whether MIOpen wrote it."""

    @property
    def is_convolution(self) -> bool:
        return self.operation.lower() in OPERATIONS


def find_commands(text: str) -> Iterator[Command]:
    """Any other line is passed over, because a log has many."""
    follows_convolution = False
    for number, line in _lines(text):
        if follows_convolution and _REST.match(line[:MAX_COMMAND_LENGTH]):
            yield Command(number, "", line, is_logged=False)
        elif line.strip():
            yield from (commands := list(_commands_in(line, number)))
            follows_convolution = bool(commands) and commands[-1].is_convolution


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is no comment, with its number. Only a command goes on after a backslash."""
    start, pending = 0, ""
    for number, line in enumerate([*re.split("\r\n|\r|\n", re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)), ""], 1):
        if _COMMENT_LINE.match(line):
            continue
        start, line = start if pending else number, pending + line.rstrip()
        may_go_on = line.endswith("\\") and len(line) < MAX_COMMAND_LENGTH and not re.search(r"\s#", line)
        pending = (
            f"{line[:-1]} " if may_go_on and re.search("MIOpenDriver|conv|^[a-z0-9]+ +-", line, re.IGNORECASE) else ""
        )
        if not pending:
            yield start, line


def _commands_in(line: str, number: int) -> Iterator[Command]:
    """What MIOpen has logged counts wherever it stands, unless that is in the comment on another command."""
    is_logged, is_comment = "[LogCmd" in line, False
    for whole in _NEXT_COMMAND.split(line):
        part, *comment = re.split(r"\s#", whole[: 2 * MAX_COMMAND_LENGTH], maxsplit=1)
        if is_comment and not is_logged:
            return
        if match := _NAMED_PROGRAM.search(part) or _BARE_START.match(part) or _BARE_CONVOLUTION.search(part):
            yield Command(number, match[1], re.sub(r"\s\S*/$", "", _END.split(match[2])[0]), is_logged)
            if comment:
                return
        elif re.match(r"\s*(-[a-zA-Z] +[0-9]+ +){3}", part):
            yield Command(number, "", part, is_logged=False)
        is_comment = is_comment or any(not text[:1].isdigit() for text in comment)


def problems_of(command: Command) -> list[Problem]:
    """One for each direction that a convolution's command asks for."""
    if command.is_logged and not re.search(r"\s-F\s+[0-9]", command.arguments):
        raise KbakeError("this logged command is cut short, as it has no -F; remove the line")
    flags = _Flags(command.arguments)
    data_type, dimensions = OPERATIONS[command.operation.lower()], flags.number("spatial_dim")
    if dimensions not in (2, 3):
        raise KbakeError(f"--spatial_dim is {dimensions}; give 2 or 3")
    axes, groups = "dhw"[-dimensions:], max(1, flags.number("group_count"))
    sizes, window, pads, strides, dilations = (
        tuple(flags.number(f"{name}_{axis}") for axis in axes)
        for name in ("in", "fil", "pad", "conv_stride", "dilation")
    )
    if min(strides) < 1:
        raise KbakeError(f"a stride is {min(strides)}; give 1 or more")
    batch, channels, filters = map(flags.number, ("batchsize", "in_channels", "out_channels"))
    outputs: dict[tuple[int, ...], tuple[int, ...]]  # by output padding
    if flags.choice("mode", ("conv", "trans", "group", "dw")) == "trans":
        filters *= groups if command.is_logged else 1  # MIOpen logs the channels of one group
        weights = (channels, filters // groups, *window)
        smallest = tuple(map(smallest_input_size, sizes, window, pads, strides, dilations))
        given = [tuple(flags.number(f"trans_output_pad_{axis}") for axis in axes)]
        is_unknown = command.is_logged and not any(flags.text(f"trans_output_pad_{axis}") for axis in axes)
        paddings = possible_remainders(strides) if is_unknown else given
        outputs = {extra: tuple(map(int.__add__, smallest, extra)) for extra in paddings}
    else:
        weights = (filters, channels // groups, *window)
        if max(dilations) == 1 or max(window) == 1:
            pads = _padded(flags.choice("pad_mode", ("default", "same", "valid")), pads, sizes, window, strides)
        outputs = {(): tuple(map(output_size, sizes, window, pads, strides, dilations))}
    x = flags.tensor(data_type, "in_layout", "in_cast_type", (batch, channels, *sizes))
    w = flags.tensor(data_type, "fil_layout", "wei_cast_type", weights)
    bias, math_type, output_type = bool(flags.number("bias")), flags.number("math_type"), _output_type(data_type)
    problems = []
    for extra, output in outputs.items():
        y = flags.tensor(output_type, "out_layout", "out_cast_type", (batch, filters, *output))
        for direction in _directions(flags.number("forw"), data_type):
            problems.append(Problem(direction, x, w, y, pads, strides, dilations, groups, extra, bias, math_type))
    return problems


def _output_type(data_type: str) -> str:
    return "INT32" if data_type == "INT8" else data_type


def _directions(mask: int, data_type: str) -> list[str]:
    if not 0 <= mask <= 7:
        raise KbakeError(f"-F is {mask}; give 1 (forward), 2 (data), 4 (weights), a sum of them, or 0 for all")
    if not mask and data_type == "INT8":  # MIOpen has no other direction for it
        return [FORWARD]
    return [direction for direction, bit in DIRECTION_BITS.items() if bit & (mask or 7)]


def _padded(
    mode: str, pads: tuple[int, ...], sizes: Sequence[int], window: Sequence[int], strides: Sequence[int]
) -> tuple[int, ...]:
    if mode == "same":
        return tuple(max(0, f - (n % s or s)) // 2 for n, f, s in zip(sizes, window, strides, strict=True))
    return (0,) * len(pads) if mode == "valid" else pads


class _Flags:
    """A command's values, by the long names of their flags."""

    def __init__(self, arguments: str) -> None:
        if len(arguments) > MAX_COMMAND_LENGTH:
            raise KbakeError(f"the command has over {MAX_COMMAND_LENGTH:,} characters; put each on a line of its own")
        values = {name: default for name, (_, default) in _FLAGS.items()}
        words = iter([word.strip("\"'").replace("\\", "") for word in arguments.split()])
        for word in filter(None, words):
            flag, equals, value = word.partition("=")
            if flag not in _LONG_NAMES:
                remedy = suggest(flag, _LONG_NAMES) if flag.startswith("--") else "see MIOpenDriver conv --help"
                raise KbakeError(f"{brief(flag)} is no flag of a convolution; {remedy}")
            if not (value := value if equals else next(words, "")) or value in _LONG_NAMES:
                raise KbakeError(f"{flag} has no value; add one, or remove the line if it was cut short")
            values[_LONG_NAMES[flag]] = value
        self._values: Mapping[str, str] = values

    def text(self, name: str) -> str:
        return self._values[name]

    def number(self, name: str) -> int:
        text = self._values[name] or "0"
        if not re.fullmatch("[-+]?[0-9]{1,10}", text) or abs(int(text)) > LARGEST_NUMBER:
            raise KbakeError(f"{self._label(name)} is {brief(text)}; give a whole number up to {LARGEST_NUMBER:,}")
        return int(text)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        if (text := self._values[name].lower()) not in choices:
            raise KbakeError(f"{self._label(name)} is {brief(self._values[name])}; {suggest(text, choices)}")
        return text

    def tensor(self, data_type: str, layout_flag: str, cast_flag: str, lengths: tuple[int, ...]) -> Tensor:
        cast = self.choice(cast_flag, ("-1", *map(str.lower, DATA_TYPES))).upper().removeprefix("-1")
        plain = "NCHW" if len(lengths) == 4 else "NCDHW"
        layout = self._values[layout_flag].upper() or plain
        if self.number("tensor_vect") and f"{layout[:4]}c{self.number('vector_length')}" in VECTOR_LAYOUTS:
            layout = f"{layout[:4]}c{self.number('vector_length')}"
        return Tensor(data_type, re.sub("C([48])$", r"c\1", layout), lengths, cast)

    def _label(self, name: str) -> str:
        return f"-{_FLAGS[name][0]} (--{name})"
