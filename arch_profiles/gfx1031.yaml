# The runtime counts workgroup processors, half the advertised CUs.
# 18: RX 6700 (36 CUs)
# 20: RX 6700 XT, RX 6750 XT (40 CUs)
num_cu: [18, 20]
wave_size: 32
lds_bytes: 65536
features: []
generic: gfx10-3-generic
