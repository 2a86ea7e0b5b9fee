num_cu: [80]
wave_size: 32
lds_bytes: 98304
features: [mma]
models:
  Tesla V100-SXM2-16GB: 80
