# 58: L4
# 128: RTX 4090
# 142: L40S, RTX 6000 Ada
num_cu: [58, 128, 142]
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async]
