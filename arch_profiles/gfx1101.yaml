# The runtime counts workgroup processors, half the advertised CUs.
# 20: RX 7700 (40 CUs)
# 24: W7700 (48 CUs)
# 27: RX 7700 XT, V710 (54 CUs)
# 30: RX 7800 XT (60 CUs)
num_cu: [20, 24, 27, 30]
wave_size: 32
lds_bytes: 65536
features: [wmma]
generic: gfx11-generic
tuning_from: gfx1100
