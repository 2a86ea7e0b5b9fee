num_cu: [20]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma]
models:
  NVIDIA Thor: 20
