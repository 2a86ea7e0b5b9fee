# The runtime counts workgroup processors, half the advertised CUs.
# 11: W5500 (22 CUs)
num_cu: [11]
wave_size: 32
lds_bytes: 65536
features: []
generic: gfx10-1-generic
