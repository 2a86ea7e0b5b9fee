# 104: MI210, one die of MI250
# 110: one die of MI250X
num_cu: [104, 110]
wave_size: 64
lds_bytes: 65536
features: [mfma, mfma_f64, mfma_bf16_1k]
