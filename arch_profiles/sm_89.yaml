num_cu: [58, 128, 142]
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async]
models:
  NVIDIA L4: 58
  NVIDIA GeForce RTX 4090: 128
  NVIDIA L40S: 142
  NVIDIA RTX 6000 Ada Generation: 142
  NVIDIA L20: 92
