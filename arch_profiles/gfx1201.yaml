# The runtime counts workgroup processors, half the advertised CUs.
# 24: RX 9070 GRE, R9600D (48 CUs)
# 28: RX 9070 (56 CUs)
# 32: RX 9070 XT, R9700 (64 CUs)
num_cu: [24, 28, 32]
wave_size: 32
lds_bytes: 65536
features: [wmma_gfx12, fp8, sparse]
generic: gfx12-generic
