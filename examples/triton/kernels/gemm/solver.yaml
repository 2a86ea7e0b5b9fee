description: Matrix product c = a @ b, for dense row-major matrices whose addresses divide by 16.
applies: min(m, n, k) > 0 and max(n, k) <= 8388608 and m <= 1073741824
problem:
  dtype: [fp16, fp32]
  m: int
  n: int
  k: int
params:
  bm: [32, 64, 128]
  bn: [64, 128]
  bk: [32]
  warps: [4, 8]
valid:
  - warps == 4 or bm * bn >= 8192
default:
  - when: m <= 32
    config: {bm: 32, bn: 64, bk: 32, warps: 4}
  - config: {bm: 64, bn: 64, bk: 32, warps: 4}
let:
  # Rows that all start at a multiple of 16 elements can be read with wide loads. Each variant is built.
  n_promise: "':16' if n % 16 == 0 else ''"
  k_promise: "':16' if k % 16 == 0 else ''"
  # AMD's code uses buffer loads on arrays under 2 GiB.
  is_small: "max(m * k, m * n, k * n) < 2147483648 // (2 if dtype == 'fp16' else 4)"
  size_promise: "':2GiB' if arch.vendor == 'amd' and is_small else ''"
arguments: [a, b, c]
kernels:
  - source: gemm.py
    entry: gemm
    signature:
      a: "*${dtype}:16${size_promise}"
      b: "*${dtype}:16${size_promise}"
      c: "*${dtype}:16${size_promise}"
      m: i32
      n: i32${n_promise}
      k: i32${k_promise}
    defines: {BM: "${bm}", BN: "${bn}", BK: "${bk}"}
    options: ["num_warps=${warps}", num_stages=2]
    grid: ["ceil_div(m, bm) * ceil_div(n, bn)"]
