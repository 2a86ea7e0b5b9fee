description: Fused attention forward in fp16, for dense (heads, length, head_dim) tensors whose addresses divide by 16.
applies: heads > 0 and 0 < length <= 8388608
problem:
  head_dim: [64, 128]
  causal: [false, true]
  heads: int  # of all the batch together
  length: int
params:
  bm: [64, 128]
  bn: [32, 64]
default: {bm: 64, bn: 32}
arguments: [q, k, v, out, scale]
kernels:
  - source: attention.py
    entry: attention
    signature: {q: "*fp16:16", k: "*fp16:16", v: "*fp16:16", out: "*fp16:16", length: i32, scale: fp32}
    defines: {HEAD_DIM: "${head_dim}", CAUSAL: "${causal}", BM: "${bm}", BN: "${bn}"}
    options: ["num_warps=${bm // 16}", num_stages=2]
    grid: ["heads * ceil_div(length, bm)"]
