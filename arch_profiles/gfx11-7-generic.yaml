# Runs on gfx1170, gfx1171 and gfx1172, for which no count is published, so num_cu is a placeholder.
num_cu: [8]
placeholder_num_cu: true
wave_size: 32
lds_bytes: 65536
features: [wmma_gfx12, fp8, sparse]
