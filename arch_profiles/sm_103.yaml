num_cu: [148, 152]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma]
models:
  NVIDIA B300: 148
  NVIDIA GB300: 152
  NVIDIA B300 SXM6 AC: 148
