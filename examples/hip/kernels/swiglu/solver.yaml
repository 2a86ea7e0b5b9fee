description: SiLU of one vector of half-precision values, times another.
applies: arch.vendor == 'amd' and 0 < pairs <= 1073741824
problem:
  pairs: int
params:
  block: [128, 256, 512]
default: {block: 256}
arguments: [y: "*f16", gate: "*f16", up: "*f16"]
kernels:
  - source: swiglu.hip
    entry: swiglu
    args: [y, gate, up, pairs]
    defines:
      BLOCK: ${block}
    block: [block]
    grid: ["ceil_div(pairs, block)"]
