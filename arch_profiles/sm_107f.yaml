# sm_107 with the features of its family.
num_cu: [212]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma, tcgen05]
tuning_from: sm_107
models:
  NVIDIA VR200: 212
