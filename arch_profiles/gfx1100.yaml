# The runtime counts workgroup processors, half the advertised CUs.
# 35: W7800 (70 CUs)
# 40: RX 7900 GRE (80 CUs)
# 42: RX 7900 XT (84 CUs)
# 48: RX 7900 XTX, W7900 (96 CUs)
num_cu: [35, 40, 42, 48]
wave_size: 32
lds_bytes: 65536
features: [wmma]
generic: gfx11-generic
