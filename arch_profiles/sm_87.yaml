# 8: Jetson Orin NX
# 16: Jetson AGX Orin 64GB
num_cu: [8, 16]
wave_size: 32
lds_bytes: 166912
features: [mma, cp_async]
