# The rows in tuning/examples.csv are examples, not measurements, so their time_ms is empty.
description: Scaled vector sum in f32, y = alpha * x + y.
applies: arch.vendor == 'amd' and count > 0
problem:
  count: int
params:
  block: [64, 128, 256]
  values_per_item: [1, 2, 4, 8]
let:
  # Untuned, both parameters are None and saxpy.cl chooses. These fallbacks must match its own.
  group_size: 256 if block is None else block
  item_size: 4 if values_per_item is None else values_per_item
default: compiler
arguments: [alpha: float, x, y]
kernels:
  - source: saxpy.cl
    entry: saxpy
    args: [alpha, x, y, count]
    include: [../include]
    options: [-cl-std=CL1.2]
    defines:
      BLOCK: ${block}
      VALUES_PER_ITEM: ${values_per_item}
    block: [group_size]
    grid: ["ceil_div(count, group_size * item_size)"]
