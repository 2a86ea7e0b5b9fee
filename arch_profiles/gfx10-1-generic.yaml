# Runs on gfx1010, gfx1011, gfx1012, gfx1013.
# num_cu is the union of their published counts, in workgroup processors.
num_cu: [11]
wave_size: 32
lds_bytes: 65536
features: []
