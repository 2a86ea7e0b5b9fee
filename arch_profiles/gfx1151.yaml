# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [20]
wave_size: 32
lds_bytes: 65536
features: [wmma]
generic: gfx11-generic
tuning_from: gfx1100
models:
  AMD Radeon 8060S: 20
