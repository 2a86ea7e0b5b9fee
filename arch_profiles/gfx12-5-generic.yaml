# Runs on gfx1250, gfx1251.
num_cu: [256]
wave_size: 32
lds_bytes: 327680
features: []
