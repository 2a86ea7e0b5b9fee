# sm_100 with the features of its family.
num_cu: [148]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma, tcgen05]
tuning_from: sm_100
models:
  NVIDIA B200: 148
