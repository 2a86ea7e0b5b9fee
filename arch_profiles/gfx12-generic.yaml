# Runs on gfx1200, gfx1201.
# num_cu is the union of their published counts, in workgroup processors.
num_cu: [14, 16, 24, 28, 32]
wave_size: 32
lds_bytes: 65536
features: [wmma_gfx12, fp8, sparse]
