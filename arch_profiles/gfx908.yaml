num_cu: [120]
wave_size: 64
lds_bytes: 65536
features: [mfma]
models:
  AMD Instinct MI100: 120
