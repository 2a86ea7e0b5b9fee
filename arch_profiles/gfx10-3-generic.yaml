# Runs on gfx1030, gfx1031, gfx1032, gfx1033, gfx1034, gfx1035, gfx1036.
# num_cu is the union of their published counts, in workgroup processors.
num_cu: [14, 16, 18, 20, 30, 36, 40]
wave_size: 32
lds_bytes: 65536
features: []
