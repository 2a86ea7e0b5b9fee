# 80: V100
num_cu: [80]
wave_size: 32
lds_bytes: 98304
features: [mma]
