num_cu: [60, 64]
wave_size: 64
lds_bytes: 65536
features: []
generic: gfx9-generic
models:
  AMD Instinct MI50: 60
  AMD Radeon VII: 60
  AMD Instinct MI60: 64
