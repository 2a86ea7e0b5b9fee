# 40: T4
# 68: RTX 2080 Ti
# 72: Quadro RTX 6000
num_cu: [40, 68, 72]
wave_size: 32
lds_bytes: 65536
features: [mma]
