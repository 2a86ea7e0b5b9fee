num_cu: [84, 170, 188]
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async, tma]
models:
  NVIDIA GeForce RTX 5080: 84
  NVIDIA GeForce RTX 5090: 170
  NVIDIA RTX PRO 6000 Blackwell Workstation Edition: 188
  NVIDIA RTX PRO 6000 Blackwell Server Edition: 188
