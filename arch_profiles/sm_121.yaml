num_cu: [48]
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async, tma]
models:
  NVIDIA GB10: 48
