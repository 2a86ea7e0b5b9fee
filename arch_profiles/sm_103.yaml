# 148: B300
# 152: GB300
num_cu: [148, 152]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma]
