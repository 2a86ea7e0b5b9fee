# Runs on gfx942, gfx950.
# num_cu is the union of their published counts.
num_cu: [80, 228, 256, 304]
wave_size: 64
lds_bytes: 65536
features: [mfma, mfma_f64, mfma_bf16_1k, sparse]
