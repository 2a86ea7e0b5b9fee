num_cu: [256]
wave_size: 64
lds_bytes: 163840
features: [mfma, mfma_f64, mfma_bf16_1k, fp8, sparse, f8f6f4]
generic: gfx9-4-generic
tuning_from: gfx942
models:
  AMD Instinct MI350X: 256
  AMD Instinct MI355X: 256
  AMD Instinct MI350 OAM: 256
  AMD Instinct MI355 OAM: 256
