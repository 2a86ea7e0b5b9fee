"""MIOpen's problem keys, read into records that lose nothing."""

import random

import pytest

from kbake.libraries.miopen.importer.problem_key import parse_key


def random_problem(chance):
    """A problem under the record's names, and its dash key as MIOpen's serializer lays it out."""
    axes = chance.choice(["hw", "dhw"])
    problem = {"spatial_dim": len(axes), "in_d": 1, "fil_d": 1, "out_d": 1}
    problem |= {"pad_d": 0, "conv_stride_d": 0, "dilation_d": 0}

    def number(name):
        problem[name] = chance.randrange(2, 9999)
        return str(problem[name])

    def word(name, choices):
        problem[name] = chance.choice(choices)
        return problem[name]

    def sizes(name, separator):
        return separator.join(number(f"{name}_{axis}") for axis in axes)

    parts = [number("in_channels"), sizes("in", "-"), sizes("fil", "x"), number("out_channels"), sizes("out", "-")]
    parts += [number("batchsize"), sizes("pad", "x"), sizes("conv_stride", "x"), sizes("dilation", "x"), number("bias")]
    layouts = [word(name, ["NCHW", "NCHW", "NHWC", "CHWNc"]) for name in ("layout", "fil_layout", "out_layout")]
    parts += ["NCHW"] if set(layouts) == {"NCHW"} else layouts
    key = "-".join([*parts, word("data_type", ["FP32", "BF16", "INT8INT8INT32"]), word("direction", "FBW")])
    if word("group_count", [1, 32]) != 1:
        key += "_g32"
    for mark, name in (("ci", "in_cast"), ("cw", "fil_cast"), ("co", "out_cast"), ("cx", "compute_type")):
        if word(name, ["", "TF32"] if mark == "cx" else ["", "FP8", "BF8"]):
            key += f"_{mark}{problem[name]}"
    for mark, name in (("si", "in_strides"), ("so", "out_strides"), ("sw", "fil_strides")):
        if word(name, [(), tuple(chance.sample(range(1, 9999), 2 + len(axes)))]):
            key += f"_{mark}_" + "-".join(map(str, problem[name]))
    return problem, key


def test_every_part_of_a_dash_key_is_kept():
    chance = random.Random(3)
    for _ in range(500):
        problem, key = random_problem(chance)
        assert parse_key(key)._asdict() == problem, key


def test_an_x_key_leaves_open_what_it_does_not_say():
    key = parse_key("2x64x28x30x1x3x5x1x96x16x6x7x0x2x4x0x8x9x0x0x32xNHWCxFP32xBxTF32")
    assert (key.in_w, key.group_count, key.data_type, key.compute_type) == (30, 32, "FP32", "TF32")
    assert (key.out_h, key.fil_layout, key.is_dash_key) == (None, None, False)


@pytest.mark.parametrize("suffix", ["_si_", "_si_4", "_cx", "_new1", "_cxTF32_g2", "-"])
def test_an_unknown_suffix_is_not_guessed_at(suffix):
    assert parse_key("8-28-28-1x1-8-56-56-1-0x0-2x2-1x1-0-NCHW-FP32-B" + suffix) is None
