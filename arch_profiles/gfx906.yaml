# 60: MI50, Radeon VII
# 64: MI60
num_cu: [60, 64]
wave_size: 64
lds_bytes: 65536
features: []
generic: gfx9-generic
