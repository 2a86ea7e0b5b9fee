# 56: also in MIOpen's databases
num_cu: [56, 64]
wave_size: 64
lds_bytes: 65536
features: []
generic: gfx9-generic
models:
  Radeon Instinct MI25: 64
