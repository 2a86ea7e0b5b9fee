# 84: RTX 5080
# 170: RTX 5090
# 188: RTX PRO 6000
num_cu: [84, 170, 188]
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async, tma]
