# sm_103 with the features of this very GPU.
num_cu: [148, 152]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma, tcgen05]
tuning_from: sm_103
models:
  NVIDIA B300: 148
  NVIDIA GB300: 152
