# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [4]
wave_size: 32
lds_bytes: 65536
features: [wmma]
generic: gfx11-generic
tuning_from: gfx1100
models:
  AMD Radeon 860M: 4
