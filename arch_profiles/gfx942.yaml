# 80: also in rocBLAS's tuning
# 228: MI300A
# 304: MI300X, MI325X
num_cu: [80, 228, 304]
wave_size: 64
lds_bytes: 65536
features: [mfma, mfma_f64, mfma_bf16_1k, fp8, xf32, sparse]
generic: gfx9-4-generic
