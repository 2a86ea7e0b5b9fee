"""A convolution as MIOpen's perf and find DBs spell it: a text key, or a row of the table `config`."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class ProblemKey(NamedTuple):
    """All that a key says. The fields up to `direction` are the columns of `config`, in the order of an `x` key.

    "In" is the tensor that the operation reads: x for the direction F, but dy for B and W, where "out" is x. Channels
    are totals over all groups. In 2D, `in_d`, `fil_d` and `out_d` are 1, and the other depths are 0.
    """

    spatial_dim: int
    in_channels: int
    in_h: int
    in_w: int
    in_d: int
    fil_h: int
    fil_w: int
    fil_d: int
    out_channels: int
    batchsize: int
    pad_h: int
    pad_w: int
    pad_d: int
    conv_stride_h: int
    conv_stride_w: int
    conv_stride_d: int
    dilation_h: int
    dilation_w: int
    dilation_d: int
    bias: int
    group_count: int
    layout: str
    """The layout of the input."""
    data_type: str
    """The type, such as FP16.

    Where input, filter and output differ, their three names are run together: INT8INT8INT32.
    """
    direction: str
    """F is forward, B is backward for the data, and W is backward for the weights."""
    compute_type: str = ""
    """TF32 for an FP32 problem that is computed in it; otherwise empty."""

    # Only a dash key has the rest. An `x` key or a row of `config` stands for all problems that differ in these.
    out_h: int | None = None
    out_w: int | None = None
    out_d: int | None = None
    fil_layout: str | None = None
    out_layout: str | None = None
    in_cast: str = ""
    """The type that the tensor is cast to; empty for none."""
    fil_cast: str = ""
    out_cast: str = ""
    in_strides: tuple[int, ...] = ()
    """The input's strides in elements, in the order N, C, D, H, W; empty for a packed tensor."""
    fil_strides: tuple[int, ...] = ()
    out_strides: tuple[int, ...] = ()

    @property
    def is_dash_key(self) -> bool:
        return self.out_h is not None


CONFIG_COLUMNS = ProblemKey._fields[: ProblemKey._fields.index("compute_type")]
TEXT_COLUMNS = ("layout", "data_type", "direction")

_N = "[0-9]{1,18}"
_LAYOUT, _TYPE, _STRIDES = "[A-Z]+c?", "[A-Z0-9]+", f"{_N}(?:-{_N}){{2,5}}"

_X_KEY = re.compile(rf"((?:-?{_N}x){{21}})({_LAYOUT})x({_TYPE})x([FBW])(?:x(TF32))?")
_SIZES_2D = "n-n-n-nxn-n-n-n-n-nxn-nxn-nxn".replace("n", _N)
_SIZES_3D = "n-n-n-n-nxnxn-n-n-n-n-n-nxnxn-nxnxn-nxnxn".replace("n", _N)
_DASH_KEY = re.compile(
    rf"""(?: (?P<sizes_2d>{_SIZES_2D}) | (?P<sizes_3d>{_SIZES_3D}) ) - (?P<bias>{_N})
    - (?P<layout>{_LAYOUT}) (?: -(?P<fil_layout>{_LAYOUT}) -(?P<out_layout>{_LAYOUT}) )?
    - (?P<data_type>{_TYPE}) - (?P<direction>[FBW]) (?:_g(?P<groups>{_N}))?
    (?:_ci(?P<in_cast>{_TYPE}))? (?:_cw(?P<fil_cast>{_TYPE}))? (?:_co(?P<out_cast>{_TYPE}))?
    (?:_cx(?P<compute_type>{_TYPE}))?
    (?:_si_(?P<in_strides>{_STRIDES}))? (?:_so_(?P<out_strides>{_STRIDES}))? (?:_sw_(?P<fil_strides>{_STRIDES}))?""",
    re.VERBOSE,
)


def parse_key(text: str) -> ProblemKey | None:
    """Reads an `x` key (text perf DBs from ROCm 6.2) or a dash key (find DBs, older perf DBs). None if malformed."""
    if match := _X_KEY.fullmatch(text):
        numbers, *words = match.groups("")
        return _key(*map(int, numbers[:-1].split("x")), *words)
    match = _DASH_KEY.fullmatch(text)
    return _from_dash_key(match.groupdict("")) if match else None


def from_config_row(values: Sequence[object]) -> ProblemKey | None:
    """Takes a value for each of CONFIG_COLUMNS. None if one is of the wrong type, which SQLite allows."""
    *numbers, layout, data_type, direction = values
    are_words = all(isinstance(word, str) and word.isalnum() for word in (layout, data_type))
    return _key(*values) if set(map(type, numbers)) == {int} and are_words and direction in ("F", "B", "W") else None


def _key(*values: object) -> ProblemKey:
    return ProblemKey(*values)  # type: ignore[arg-type]  # the callers have checked each value's type


def _from_dash_key(parts: dict[str, str]) -> ProblemKey:
    sizes = map(int, (parts["sizes_2d"] or parts["sizes_3d"]).replace("x", "-").split("-"))
    spatial_dim = 2 if parts["sizes_2d"] else 3

    def height_width_depth(depth_in_2d: int) -> tuple[int, int, int]:
        depth = depth_in_2d if spatial_dim == 2 else next(sizes)  # in a dash key, the depth comes first
        return next(sizes), next(sizes), depth

    in_channels, in_size, filter_size = next(sizes), height_width_depth(1), height_width_depth(1)
    out_channels, (out_h, out_w, out_d), batchsize = next(sizes), height_width_depth(1), next(sizes)
    pad, stride, dilation = height_width_depth(0), height_width_depth(0), height_width_depth(0)
    layout = parts["layout"]
    geometry = (spatial_dim, in_channels, *in_size, *filter_size, out_channels, batchsize, *pad, *stride, *dilation)
    return ProblemKey(
        *geometry,
        bias=int(parts["bias"]),
        group_count=int(parts["groups"] or 1),
        layout=layout,
        data_type=parts["data_type"],
        direction=parts["direction"],
        compute_type=parts["compute_type"],
        out_h=out_h,
        out_w=out_w,
        out_d=out_d,
        fil_layout=parts["fil_layout"] or layout,
        out_layout=parts["out_layout"] or layout,
        in_cast=parts["in_cast"],
        fil_cast=parts["fil_cast"],
        out_cast=parts["out_cast"],
        in_strides=_strides(parts["in_strides"]),
        fil_strides=_strides(parts["fil_strides"]),
        out_strides=_strides(parts["out_strides"]),
    )


def _strides(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split("-"))) if text else ()
