# The tuning row is an example, not a measurement.
description: Multiplies a vector of floats by a factor, in place.
applies: 0 < count <= 16777216
problem:
  count: int
params:
  values_per_item: [1, 2, 4, 8]
default: compiler
let:
  unroll: 1 if values_per_item is None else values_per_item
kernels:
  # scale(float *x, float factor, int count)
  - source: scale.mlir
    entry: scale
    block: [256]
    grid: ["ceil_div(count, 256 * unroll)"]
