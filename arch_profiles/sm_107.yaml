num_cu: [212]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma]
models:
  NVIDIA VR200: 212
