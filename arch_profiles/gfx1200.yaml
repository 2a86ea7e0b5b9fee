# The runtime counts workgroup processors, half the advertised CUs.
# 14: RX 9060 (28 CUs)
# 16: RX 9060 XT (32 CUs)
num_cu: [14, 16]
wave_size: 32
lds_bytes: 65536
features: [wmma_gfx12, fp8, sparse]
generic: gfx12-generic
tuning_from: gfx1201
