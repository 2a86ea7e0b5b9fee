num_cu: [8, 16]
wave_size: 32
lds_bytes: 166912
features: [mma, cp_async]
models:
  Orin NX: 8
  Orin: 16
