"""out = softmax(scale * q @ k.T) @ v, for dense tensors of the shape (heads, length, HEAD_DIM).

Each workgroup takes BM queries of one head through the keys, BN at a time, so the scores never reach memory. For each
query it keeps the largest score so far, and rescales its sums whenever that grows.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def attention(
    q, k, v, out, length, scale, HEAD_DIM: tl.constexpr, CAUSAL: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    blocks = tl.cdiv(length, BM)
    head, first = tl.program_id(0) // blocks, tl.program_id(0) % blocks * BM
    start = head.to(tl.int64) * length * HEAD_DIM
    query, feature = first + tl.arange(0, BM)[:, None], tl.arange(0, HEAD_DIM)
    own = query * HEAD_DIM + feature[None, :]
    queries = tl.load(q + start + own, query < length, 0.0)

    largest = tl.full((BM,), float("-inf"), tl.float32)
    weight = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, HEAD_DIM), tl.float32)
    end = tl.minimum(first + BM, length) if CAUSAL else length
    for done in range(0, end, BN):
        key = done + tl.arange(0, BN)
        keys = tl.load(k + start + key[None, :] * HEAD_DIM + feature[:, None], key[None, :] < length, 0.0)
        values = tl.load(v + start + key[:, None] * HEAD_DIM + feature[None, :], key[:, None] < length, 0.0)
        visible = key[None, :] < length
        if CAUSAL:
            visible = visible & (key[None, :] <= query)
        scores = tl.where(visible, tl.dot(queries, keys) * (scale * LOG2_E), float("-inf"))

        # Every query sees key 0, so this is finite from the first round on.
        now_largest = tl.maximum(largest, tl.max(scores, 1))
        shrink = tl.exp2(largest - now_largest)
        shares = tl.exp2(scores - now_largest[:, None])
        weight = weight * shrink + tl.sum(shares, 1)
        total = tl.dot(shares.to(values.dtype), values, total * shrink[:, None])
        largest = now_largest
    tl.store(out + start + own, (total / weight[:, None]).to(out.dtype.element_ty), query < length)
