# 68: RTX 3080
# 72: A10
# 82: RTX 3090
# 84: A40, RTX A6000
num_cu: [68, 72, 82, 84]
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async]
