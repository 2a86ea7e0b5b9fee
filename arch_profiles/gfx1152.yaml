# The runtime counts workgroup processors, half the advertised CUs.
# 4: 860M (8 CUs)
num_cu: [4]
wave_size: 32
lds_bytes: 65536
features: [wmma]
generic: gfx11-generic
tuning_from: gfx1100
