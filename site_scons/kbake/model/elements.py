"""The types that the elements behind a pointer argument can have."""

ELEMENT_BYTES = {
    "bool": 1,
    **{f"{sign}{bits}": bits // 8 for sign in "iu" for bits in (8, 16, 32, 64)},
    "f16": 2,
    "bf16": 2,
    "f32": 4,
    "f64": 8,
    # These are PyTorch's float8_e4m3fn and so on.
    **dict.fromkeys(("f8e4m3fn", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"), 1),
}
"""The size of each type, by the name that declarations and archives give it."""

_TRITONS_NAMES = {
    "i1": "bool", "u1": "bool", "fp16": "f16", "fp32": "f32", "fp64": "f64", "fp8e4nv": "f8e4m3fn", "fp8e5": "f8e5m2",
    "fp8e4b8": "f8e4m3fnuz", "fp8e5b16": "f8e5m2fnuz",
}  # fmt: skip


def element_named(text: str) -> str:
    """Translates Triton's name for a type, and leaves any other as it is."""
    return _TRITONS_NAMES.get(text, text)
