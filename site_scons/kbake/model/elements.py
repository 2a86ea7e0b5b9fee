"""The types that the elements behind a pointer argument can have."""

ELEMENT_BYTES = {
    "bool": 1,
    **{f"{sign}{bits}": bits // 8 for sign in "iu" for bits in (8, 16, 32, 64)},
    "f16": 2,
    "bf16": 2,
    "f32": 4,
    "f64": 8,
    # These are PyTorch's float8_e4m3fn and so on, and Triton's fp8e4nv, fp8e5, fp8e4b8 and fp8e5b16.
    **dict.fromkeys(("f8e4m3fn", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"), 1),
}
"""The size of each type, by the name that declarations and archives give it."""
