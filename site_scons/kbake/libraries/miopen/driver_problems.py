"""The problems that a command of MIOpenDriver's stands for."""

import re
from collections.abc import Sequence

from kbake.libraries.miopen.driver_commands import Command
from kbake.libraries.miopen.driver_flags import BATCH_NORM, CONVOLUTION, Flags
from kbake.libraries.miopen.problem import (
    BACKWARD,
    BATCH_NORMS,
    DATA_TYPES,
    DIRECTION_BITS,
    FORWARD,
    INFERENCE,
    OPERATIONS,
    TRAINING,
    VECTOR_LAYOUTS,
    BatchNormProblem,
    ConvolutionProblem,
    Tensor,
    output_size,
    possible_remainders,
    smallest_input_size,
)
from kbake.model.errors import KbakeError


def problems_of(command: Command) -> Sequence[ConvolutionProblem | BatchNormProblem]:
    """One for each direction that the command asks for."""
    return _batch_norms(command) if command.operation.lower() in BATCH_NORMS else _convolutions(command)


def _batch_norms(command: Command) -> list[BatchNormProblem]:
    if command.is_logged and not re.search(r"\s-b\s+[0-9]", command.arguments):
        raise KbakeError("this logged command is cut short, as it has no -b; remove the line")
    flags = Flags(command.arguments, BATCH_NORM)
    if flags.number("activ_mode"):
        raise KbakeError("a batch norm with --activ_mode is not read from a line; give MIOpenDriver as a `program`")
    names = ("batchsize", "in_channels", *(["in_d"] if flags.number("in_d") else []), "in_h", "in_w")
    layout = flags.text("layout").upper() or ("NCDHW" if "in_d" in names else "NCHW")
    x = Tensor(BATCH_NORMS[command.operation.lower()], layout, tuple(map(flags.number, names)))
    spatial, saves, runs, back = (flags.choice(name, ("0", "1")) == "1" for name in ("mode", "save", "run", "back"))
    forward = flags.choice("forw", ("0", "1", "2"))
    if forward == "0" and not back:
        raise KbakeError("--forw and -b are both 0, which asks for nothing; give --forw 1 or 2, or -b 1")
    # Versions of MIOpen log -s and -r the other way round, so a line with just one of them stands for both readings.
    trained = dict.fromkeys([(saves, runs), (runs, saves)] if forward == "1" else ())
    problems = [BatchNormProblem(TRAINING, x, spatial, *each) for each in trained]
    problems += [BatchNormProblem(INFERENCE, x, spatial, saves=False)] if forward == "2" else []
    return problems + ([BatchNormProblem(BACKWARD, x, spatial, saves or runs)] if back else [])


def _convolutions(command: Command) -> list[ConvolutionProblem]:
    if command.is_logged and not re.search(r"\s-F\s+[0-9]", command.arguments):
        raise KbakeError("this logged command is cut short, as it has no -F; remove the line")
    flags = Flags(command.arguments, CONVOLUTION)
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
    x = _tensor(flags, data_type, "in_layout", "in_cast_type", (batch, channels, *sizes))
    w = _tensor(flags, data_type, "fil_layout", "wei_cast_type", weights)
    bias, math_type, output_type = bool(flags.number("bias")), flags.number("math_type"), _output_type(data_type)
    problems = []
    for extra, output in outputs.items():
        y = _tensor(flags, output_type, "out_layout", "out_cast_type", (batch, filters, *output))
        for direction in _directions(flags.number("forw"), data_type):
            problems.append(
                ConvolutionProblem(direction, x, w, y, pads, strides, dilations, groups, extra, bias, math_type)
            )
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


def _tensor(flags: Flags, data_type: str, layout_flag: str, cast_flag: str, lengths: tuple[int, ...]) -> Tensor:
    cast = flags.choice(cast_flag, ("-1", *map(str.lower, DATA_TYPES))).upper().removeprefix("-1")
    plain = "NCHW" if len(lengths) == 4 else "NCDHW"
    layout = flags.text(layout_flag).upper() or plain
    if flags.number("tensor_vect") and f"{layout[:4]}c{flags.number('vector_length')}" in VECTOR_LAYOUTS:
        layout = f"{layout[:4]}c{flags.number('vector_length')}"
    return Tensor(data_type, re.sub("C([48])$", r"c\1", layout), lengths, cast)
