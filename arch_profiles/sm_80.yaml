# 56: A30
# 108: A100
num_cu: [56, 108]
wave_size: 32
lds_bytes: 166912
features: [mma, cp_async]
