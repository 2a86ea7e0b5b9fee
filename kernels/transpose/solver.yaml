# With no parameters there is nothing to tune, and the solver is its own default.
description: Transposes an f32 matrix.
applies: arch.vendor == 'amd' and min(rows, cols) > 0
problem:
  rows: int
  cols: int
arguments: [input, output]
kernels:
  - source: transpose.cl
    entry: transpose
    args: [input, output, rows, cols, 0]  # 0 points a __local pointer at the dynamic LDS
    include: [../include]
    options: [-cl-std=CL1.2]
    block: [16, 16]
    grid: ["ceil_div(cols, 16)", "ceil_div(rows, 16)"]
    shared_bytes: 4 * 16 * 17
