# sm_110 with the features of its family.
num_cu: [20]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma, tcgen05]
tuning_from: sm_110
models:
  NVIDIA Thor: 20
