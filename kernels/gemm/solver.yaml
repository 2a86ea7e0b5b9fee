# The rows in tuning/examples.csv are examples, not measurements, so their time_ms is empty.
description: Tiled matrix product with split-K.
applies: arch.lds_bytes >= 32768 and min(m, n, k) > 0
problem:
  dtype: [f16, f32]
  m: int
  n: int
  k: int
params:
  tile_m: [32, 64, 128]
  tile_n: [32, 64, 128]
  # -1 deduces the count from the problem and the device. No value reaches the compiler.
  split_k: [1, 2, 4, 8, 16, 32, 64, 128, -1]
let:
  tiles: ceil_div(m, tile_m) * ceil_div(n, tile_n)
  splits: split_k if split_k > 0 else max(1, min(num_cu // tiles, k // 64))
valid:
  - tile_m * tile_n <= 8192
  - split_k <= 1 or split_k <= k
default:
  - when: m <= 64
    config: {tile_m: 32, tile_n: 64, split_k: 1}
  - config: {tile_m: 64, tile_n: 64, split_k: 1}
workspace: 0 if splits == 1 else 4 * m * n * splits
arguments: [a: "*${dtype}", b: "*${dtype}", c: "*${dtype}"]
kernels:
  - source: gemm.hip
    entry: gemm
    args: [a, b, c, workspace, m, n, k, splits]
    include: [../include]
    options: [-O3]
    defines:
      TILE_M: ${tile_m}
      TILE_N: ${tile_n}
      HALF: ${dtype == 'f16'}
    block: [256]
    grid: [tiles, splits]
  - source: reduce.hip
    entry: reduce
    args: [workspace, c, m, n, splits]
    when: splits > 1
    include: [../include]
    options: [-O3]
    defines:
      HALF: ${dtype == 'f16'}
    block: [256]
    grid: ["ceil_div(m * n, 256)"]
