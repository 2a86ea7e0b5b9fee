# The runtime counts workgroup processors, half the advertised CUs.
# 14: RX 6600, W6600 (28 CUs)
# 16: RX 6600 XT, RX 6650 XT (32 CUs)
num_cu: [14, 16]
wave_size: 32
lds_bytes: 65536
features: []
generic: gfx10-3-generic
