# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [14, 16]
wave_size: 32
lds_bytes: 65536
features: []
generic: gfx10-3-generic
models:
  AMD Radeon RX 6600: 14
  AMD Radeon PRO W6600: 14
  AMD Radeon RX 6600 XT: 16
  AMD Radeon RX 6650 XT: 16
