"""c = a @ b, for dense row-major matrices. Each workgroup computes one tile of c, and sums in float32."""

import triton
import triton.language as tl


@triton.jit
def tile_of_program(rows, columns, BAND: tl.constexpr):
    """Goes down a band of rows before it goes right, so that workgroups which run together share their inputs."""
    band = tl.program_id(0) // (BAND * columns)
    within = tl.program_id(0) % (BAND * columns)
    height = tl.minimum(BAND, rows - band * BAND)
    return band * BAND + within % height, within // height


@triton.jit
def gemm(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, BAND: tl.constexpr = 8):
    tile_row, tile_column = tile_of_program(tl.cdiv(m, BM), tl.cdiv(n, BN), BAND)
    # Only the tile's corner needs 64 bits, which lets a matrix have more than 2**31 elements.
    top, left = tile_row * BM, tile_column * BN
    a += top.to(tl.int64) * k
    b += left
    c += top.to(tl.int64) * n + left

    row, column, step = tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :], tl.arange(0, BK)
    has_row, has_column = row < m - top, column < n - left
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        has_step = step < k - done
        from_a = tl.load(a + row * k + step[None, :], has_row & has_step[None, :], 0.0)
        from_b = tl.load(b + step[:, None] * n + column, has_step[:, None] & has_column, 0.0)
        total = tl.dot(from_a, from_b, total, input_precision="ieee")
        a += BK
        b += BK * n
    tl.store(c + row * n + column, total.to(c.dtype.element_ty), has_row & has_column)
