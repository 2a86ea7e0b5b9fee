# sm_120 with the features of this very GPU.
num_cu: [84, 170, 188]
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async, tma]
tuning_from: sm_120
models:
  NVIDIA GeForce RTX 5080: 84
  NVIDIA GeForce RTX 5090: 170
  NVIDIA RTX PRO 6000 Blackwell Workstation Edition: 188
