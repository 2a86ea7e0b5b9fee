# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [18, 20]
wave_size: 32
lds_bytes: 65536
features: []
generic: gfx10-3-generic
models:
  AMD Radeon RX 6700: 18
  AMD Radeon RX 6700 XT: 20
  AMD Radeon RX 6750 XT: 20
