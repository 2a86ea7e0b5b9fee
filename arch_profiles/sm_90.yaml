# 114: H100 PCIe
# 132: H100 SXM, H200
num_cu: [114, 132]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma]
