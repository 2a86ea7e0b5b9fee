"""What MIOpen can be asked about: a convolution or a batch norm as a program describes it, or one kernel."""

from itertools import product
from math import prod
from typing import NamedTuple, get_args

from kbake.model.errors import KbakeError

FORWARD, BACKWARD_DATA, BACKWARD_WEIGHTS = "F", "B", "W"
DIRECTION_BITS = {FORWARD: 1, BACKWARD_DATA: 2, BACKWARD_WEIGHTS: 4}
"""The bits of MIOpenDriver's -F."""

DATA_TYPES = {"FP16": 0, "FP32": 1, "INT32": 2, "INT8": 3, "BF16": 5, "FP64": 6, "FP8": 7, "BF8": 8, "INT64": 9}
"""The names in MIOpen's DBs, with their values of miopenDataType_t."""
OPERATIONS = {
    "conv": "FP32",
    "convfp16": "FP16",
    "convbfp16": "BF16",
    "convint8": "INT8",
    "convfp8": "FP8",
    "convbfp8": "BF8",
}
"""MIOpenDriver's convolutions, each with the type of its input."""
BATCH_NORMS = {"bnorm": "FP32", "bnormfp16": "FP16", "bnormbfp16": "BF16"}
BATCH_NORMS |= {"bnormfp16fp32": "FP16", "bnormbfp16fp32": "BF16"}
TRAINING, INFERENCE, BACKWARD = "--forw 1 -b 0", "--forw 2 -b 0", "--forw 0 -b 1"
"""The directions of a batch norm, as MIOpenDriver spells them."""
VECTOR_LAYOUTS = {"NCHWc4": 3, "NCHWc8": 4, "CHWNc4": 5, "CHWNc8": 6}
"""The layouts that strides cannot describe, with their values of miopenTensorLayout_t."""
LARGEST_NUMBER = 2**31 - 1
_MOST_ELEMENTS = 2**48


class Tensor(NamedTuple):
    type: str
    layout: str
    lengths: tuple[int, ...]
    """The lengths in the order N, C, D, H, W, whatever the layout. In 2D there is no D."""
    cast: str = ""
    """The type that it is cast to; empty for none."""
    strides: tuple[int, ...] = ()
    """The strides in the order of `lengths`; empty for a packed tensor."""

    @property
    def plain_layout(self) -> str:
        return "NCHW" if len(self.lengths) == 4 else "NCDHW"

    def element_strides(self) -> tuple[int, ...]:
        """The tensor's strides. They are not for the vector layouts."""
        length = dict(zip(self.plain_layout, self.lengths, strict=True))
        inner = [self.layout.partition(axis)[2] for axis in self.plain_layout]
        return self.strides or tuple(prod(length[axis] for axis in axes) for axes in inner)

    def check(self, name: str) -> None:
        if min(self.lengths) < 1:
            raise KbakeError(f"its {name} would have the sizes {list(self.lengths)}; each must be 1 or more")
        is_vector = self.layout in VECTOR_LAYOUTS and len(self.lengths) == 4
        if not is_vector and sorted(self.layout) != sorted(self.plain_layout):
            usual = "NCHW or NHWC" if len(self.lengths) == 4 else "NCDHW or NDHWC"
            raise KbakeError(f"its {name} has the layout {self.layout[:20]!r}; give one such as {usual}")
        if max(self.lengths) > LARGEST_NUMBER or max([prod(self.lengths), *self.strides]) > _MOST_ELEMENTS:
            raise KbakeError(f"its {name} has a size over {LARGEST_NUMBER:,}, or over 2^48 elements; make it smaller")


class ConvolutionProblem(NamedTuple):
    """`x` is the input of the forward direction and `y` its output, whichever direction the problem has."""

    direction: str
    x: Tensor
    w: Tensor
    y: Tensor
    pads: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    groups: int = 1
    output_pads: tuple[int, ...] = ()
    """The output padding. It is given only for a transposed convolution."""
    has_bias: bool = False
    math_type: int = 0
    """1 forbids TF32, in the versions of MIOpen that have it."""
    is_deterministic: bool = False
    is_searched: bool = False
    """Whether MIOpen times every config of its solvers, as under PyTorch's `cudnn.benchmark`."""

    @property
    def is_transposed(self) -> bool:
        return bool(self.output_pads)

    def check(self) -> None:
        """Raises unless MIOpen's interface can take it."""
        for name, tensor in (("input", self.x), ("filter", self.w), ("output", self.y)):
            tensor.check(name)
        if min(*self.strides, *self.dilations, self.groups) < 1 or min(self.pads + self.output_pads) < 0:
            raise KbakeError("strides, dilations and groups must be 1 or more, and paddings 0 or more")
        if self.x.lengths[1] % self.groups or self.y.lengths[1] % self.groups:
            channels = f"{self.x.lengths[1]} and {self.y.lengths[1]}"
            raise KbakeError(f"its {channels} channels do not divide into {self.groups} groups; correct one of them")

    def command(self) -> str:
        """MIOpenDriver's arguments for it, which name it in messages."""
        x, w, y = self.x, self.w, self.y
        operation = next((name for name, kind in OPERATIONS.items() if kind == x.type), f"conv{x.type.lower()}")
        words: list[object] = [operation, "-n", x.lengths[0], "-c", x.lengths[1]]

        def add(values: tuple[int, ...], *flags: str) -> None:
            words.extend(each for pair in zip(flags[-len(values) :], values, strict=True) for each in pair)

        add(x.lengths[2:], "--in_d", "-H", "-W")
        words += ["-k", y.lengths[1]]
        add(w.lengths[2:], "--fil_d", "-y", "-x")
        add(self.pads, "--pad_d", "-p", "-q")
        add(self.strides, "--conv_stride_d", "-u", "-v")
        add(self.dilations, "--dilation_d", "-l", "-j")
        words += ["--spatial_dim", 3] if len(self.pads) == 3 else []
        for tensor, layout_flag, cast_flag in ((x, "in", "in"), (w, "fil", "wei"), (y, "out", "out")):
            words += [f"--{layout_flag}_layout", tensor.layout] if tensor.layout != tensor.plain_layout else []
            words += [f"--{cast_flag}_cast_type", tensor.cast.lower()] if tensor.cast else []
        if self.is_transposed:
            words += ["-m", "trans"]
            add(self.output_pads, "--trans_output_pad_d", "-Y", "-X")
        words += ["-g", self.groups, "-F", DIRECTION_BITS[self.direction]]
        words += ["-b", 1] if self.has_bias else []
        words += ["-M", self.math_type] if self.math_type else []
        return " ".join(map(str, words))


class BatchNormProblem(NamedTuple):
    """Its scale, bias and statistics are FP32, whatever the input is."""

    direction: str
    x: Tensor
    is_spatial: bool = True
    saves: bool = True
    """Whether training saves the batch's statistics, or the backward call is given them."""
    runs: bool = False
    """Whether training updates the running statistics."""

    def check(self) -> None:
        self.x.check("input")

    def command(self) -> str:
        operation = next(name for name, kind in BATCH_NORMS.items() if kind == self.x.type)
        flags = ("-n", "-c", "-D", "-H", "-W") if len(self.x.lengths) == 5 else ("-n", "-c", "-H", "-W")
        sizes = " ".join(f"{flag} {size}" for flag, size in zip(flags, self.x.lengths, strict=True))
        modes = f"-m {self.is_spatial:d} {self.direction} -s {self.saves:d} -r {self.runs:d}"
        return f"{operation} {sizes} {modes} --layout {self.x.layout}"


class KernelKey(NamedTuple):
    """What MIOpen looks a kernel up by."""

    name: str
    args: str

    def command(self) -> str:
        return f"the kernel {self.name}"


Problem = ConvolutionProblem | BatchNormProblem | KernelKey
PROBLEM_KINDS: dict[str, type[Problem]] = {kind.__name__: kind for kind in get_args(Problem)}
"""Between processes, a problem goes with the name of its kind."""


def output_size(size: int, window: int, pad: int, stride: int, dilation: int) -> int:
    """The output's size in one dimension.

    As in MIOpen, a window that is larger than the input still gives one output.
    """
    return max(1, (size + 2 * pad - dilation * (window - 1) - 1) // stride + 1)


def smallest_input_size(size: int, window: int, pad: int, stride: int, dilation: int) -> int:
    """The inverse of `output_size`. The next `stride - 1` sizes give the same output."""
    return (size - 1) * stride + dilation * (window - 1) + 1 - 2 * pad


def possible_remainders(strides: tuple[int, ...]) -> list[tuple[int, ...]]:
    """What the sizes of an input may exceed `smallest_input_size` by, where a record does not say.

    That is every combination if there are at most nine, and otherwise those that are equal in each dimension.
    """
    if prod(strides) > 9:
        return [tuple(min(extra, stride - 1) for stride in strides) for extra in range(min(max(strides), 64))]
    return list(product(*map(range, strides)))
