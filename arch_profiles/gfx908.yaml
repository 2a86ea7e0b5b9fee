# 120: MI100
num_cu: [120]
wave_size: 64
lds_bytes: 65536
features: [mfma]
