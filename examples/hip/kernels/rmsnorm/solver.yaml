description: Root-mean-square normalisation of each row of a matrix.
applies: arch.vendor == 'amd' and rows > 0 and columns > 0
problem:
  dtype: [f32, f16, bf16]
  rows: int
  columns: int
params:
  block: [64, 256, 1024]
  unroll: [1, 4]
default: {block: 256, unroll: 1}
let:
  element: "'float' if dtype == 'f32' else '__half' if dtype == 'f16' else '__hip_bfloat16'"
arguments: [y: "*${dtype}", x: "*${dtype}", weights: "*${dtype}", epsilon: float]
kernels:
  # The source instantiates nothing, so kbake instantiates the entry.
  - source: rmsnorm.hip
    entry: rmsnorm<${element}, ${block}, ${unroll}>
    args: [y, x, weights, columns, epsilon]
    include: [../include]
    block: [block]
    grid: [rows]
