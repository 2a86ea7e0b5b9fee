# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [11]
wave_size: 32
lds_bytes: 65536
features: []
generic: gfx10-1-generic
models:
  AMD Radeon Pro W5500: 11
