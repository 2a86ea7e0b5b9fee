# The rows in tuning/examples.csv are examples, not measurements, so their time_ms is empty.
description: Fills a buffer with a 32-bit value, in CDNA assembly.
applies: arch.name in ['gfx908', 'gfx90a', 'gfx942'] and count > 0 and count <= 1 << 30
problem:
  count: int
params:
  words_per_item: [1, 2, 4, 8]
default: {words_per_item: 1}
arguments: [out, value: int]
kernels:
  - source: fill.s
    entry: fill
    args: [out, value, count]
    defines:
      WORDS_PER_ITEM: ${words_per_item}
    block: [256]
    grid: ["ceil_div(count, 256 * words_per_item)"]
