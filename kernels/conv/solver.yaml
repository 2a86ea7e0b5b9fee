# Every size but the batch is compiled in, so coverage is partial: a package serves the shapes in
# problems.csv and in the tuning.
# The rows in tuning/examples.csv are examples, not measurements, so their time_ms is empty.
description: Direct 2-D convolution in f32, NCHW, with a square window.
applies: >-
  arch.vendor == 'amd'
  and min(batch, channels, height, width, filters, window, stride) > 0
  and pad >= 0 and window <= min(height, width) + 2 * pad
problem:
  batch: int
  channels: int
  height: int
  width: int
  filters: int
  window: int
  stride: int
  pad: int
params:
  block: [64, 128, 256]
  filters_per_item: [1, 2, 4, 8]
let:
  out_height: (height + 2 * pad - window) // stride + 1
  out_width: (width + 2 * pad - window) // stride + 1
valid:
  - filters % filters_per_item == 0
default: {block: 64, filters_per_item: 1}
arguments: [input, weights, output]
kernels:
  - source: conv.cl
    entry: conv
    args: [input, weights, output]
    include: [../include]
    options: [-cl-std=CL1.2]
    defines:
      CHANNELS: ${channels}
      HEIGHT: ${height}
      WIDTH: ${width}
      FILTERS: ${filters}
      WINDOW: ${window}
      STRIDE: ${stride}
      PAD: ${pad}
      BLOCK: ${block}
      FILTERS_PER_ITEM: ${filters_per_item}
    block: [block]
    grid: ["ceil_div(out_height * out_width, block)", filters // filters_per_item, batch]
