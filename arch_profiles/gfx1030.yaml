# The runtime counts workgroup processors, half the advertised CUs.
# 30: RX 6800, W6800 (60 CUs)
# 36: RX 6800 XT, V620 (72 CUs)
# 40: RX 6900 XT, RX 6950 XT (80 CUs)
num_cu: [30, 36, 40]
wave_size: 32
lds_bytes: 65536
features: []
generic: gfx10-3-generic
