num_cu: [148]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma]
models:
  NVIDIA B200: 148
