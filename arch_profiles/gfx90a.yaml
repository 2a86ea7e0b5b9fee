# Each of the two dies of an MI250 or MI250X is a GPU of its own.
num_cu: [104, 110]
wave_size: 64
lds_bytes: 65536
features: [mfma, mfma_f64, mfma_bf16_1k]
models:
  AMD Instinct MI210: 104
  AMD Instinct MI250: 104
  AMD Instinct MI250X: 110
