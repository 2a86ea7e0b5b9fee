# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [30, 36, 40]
wave_size: 32
lds_bytes: 65536
features: []
generic: gfx10-3-generic
models:
  AMD Radeon RX 6800: 30
  AMD Radeon PRO W6800: 30
  AMD Radeon RX 6800 XT: 36
  AMD Radeon PRO V620: 36
  AMD Radeon RX 6900 XT: 40
  AMD Radeon RX 6950 XT: 40
