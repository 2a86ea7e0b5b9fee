num_cu: [68, 72, 82, 84]
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async]
models:
  NVIDIA GeForce RTX 3080: 68
  NVIDIA A10: 72
  NVIDIA GeForce RTX 3090: 82
  NVIDIA A40: 84
  NVIDIA RTX A6000: 84
  NVIDIA RTX A4000: 48
