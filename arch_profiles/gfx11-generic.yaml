# Runs on gfx1100, gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152, gfx1153, gfx1154.
# num_cu is the union of their published counts, in workgroup processors.
num_cu: [4, 6, 8, 16, 20, 24, 27, 30, 35, 40, 42, 48]
wave_size: 32
lds_bytes: 65536
features: [wmma]
