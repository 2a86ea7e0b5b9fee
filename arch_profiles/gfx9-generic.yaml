# Runs on gfx900, gfx902, gfx904, gfx906, gfx909, gfx90c.
# num_cu is the union of their published counts.
num_cu: [56, 60, 64]
wave_size: 64
lds_bytes: 65536
features: []
