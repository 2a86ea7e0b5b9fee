"""The flags of MIOpenDriver's operations, and the values that one command gives them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kbake.libraries.miopen.problem import LARGEST_NUMBER
from kbake.model.errors import KbakeError, brief, suggest

MAX_COMMAND_LENGTH = 10_000


class FlagTable(NamedTuple):
    operation: str
    title: str
    used: Mapping[str, tuple[str, str]]
    """Each flag's long name, with its short name and its default."""
    ignored: Mapping[str, str]
    """The long and short names of the flags that say how the driver runs, and change no kernel."""

    def spellings(self) -> dict[str, str]:
        short = {name: each for name, (each, _) in self.used.items()} | dict(self.ignored)
        return {spelling: name for name in short for spelling in (f"--{name}", f"-{short[name]}")}


_OF_CONVOLUTIONS = {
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
# Every solver is covered, whichever -S names.
_IGNORED_BY_CONVOLUTIONS = {
    "iter": "i", "verify": "V", "verification_cache": "C", "time": "t", "wall": "w", "search": "s", "printconv": "P",
    "dump_output": "o", "in_data": "d", "weights": "e", "in_bias": "a", "dout_data": "D", "solution": "S",
    "gpualloc": "G", "pad_val": "r",
}  # fmt: skip
_OF_BATCH_NORMS = {
    "batchsize": ("n", "32"), "in_channels": ("c", "3"), "in_d": ("D", "0"), "in_h": ("H", "32"), "in_w": ("W", "32"),
    "mode": ("m", "0"), "forw": ("F", "1"), "back": ("b", "0"), "save": ("s", "0"), "run": ("r", "0"),
    "layout": ("L", ""), "activ_mode": ("f", "0"),
}  # fmt: skip
_IGNORED_BY_BATCH_NORMS = {
    "iter": "i", "verify": "V", "time": "t", "wall": "w", "printconv": "P", "alpha": "A", "beta": "B",
    "activ_alpha": "x", "activ_beta": "y", "tuning_policy": "&", "gpubuffer_check": "~",
}  # fmt: skip
CONVOLUTION = FlagTable("conv", "a convolution", _OF_CONVOLUTIONS, _IGNORED_BY_CONVOLUTIONS)
BATCH_NORM = FlagTable("bnorm", "a batch norm", _OF_BATCH_NORMS, _IGNORED_BY_BATCH_NORMS)


class Flags:
    """A command's values, by the long names of their flags."""

    def __init__(self, arguments: str, table: FlagTable) -> None:
        if len(arguments) > MAX_COMMAND_LENGTH:
            raise KbakeError(f"the command has over {MAX_COMMAND_LENGTH:,} characters; put each on a line of its own")
        values, names = {name: default for name, (_, default) in table.used.items()}, table.spellings()
        words = iter([word.strip("\"'").replace("\\", "") for word in arguments.split()])
        for word in filter(None, words):
            flag, equals, value = word.partition("=")
            if flag not in names:
                remedy = suggest(flag, names) if flag.startswith("--") else f"see MIOpenDriver {table.operation} --help"
                raise KbakeError(f"{brief(flag)} is no flag of {table.title}; {remedy}")
            if not (value := value if equals else next(words, "")) or value in names:
                raise KbakeError(f"{flag} has no value; add one, or remove the line if it was cut short")
            values[names[flag]] = value
        self._values: Mapping[str, str] = values
        self._table = table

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

    def _label(self, name: str) -> str:
        return f"-{self._table.used[name][0]} (--{name})"
