# sm_121 with the features of this very GPU.
num_cu: [48]
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async, tma]
tuning_from: sm_121
models:
  NVIDIA GB10: 48
