# 80: also in rocBLAS's tuning
num_cu: [80, 228, 304]
wave_size: 64
lds_bytes: 65536
features: [mfma, mfma_f64, mfma_bf16_1k, fp8, xf32, sparse]
generic: gfx9-4-generic
models:
  AMD Instinct MI300A: 228
  AMD Instinct MI300X: 304
  AMD Instinct MI325X: 304
  AMD Instinct MI308X: 80
  AMD Instinct MI325 OAM: 304
