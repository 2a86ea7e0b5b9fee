num_cu: [40, 68, 72]
wave_size: 32
lds_bytes: 65536
features: [mma]
models:
  Tesla T4: 40
  NVIDIA GeForce RTX 2080 Ti: 68
  Quadro RTX 6000: 72
