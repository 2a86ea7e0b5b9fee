# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [20, 24, 27, 30]
wave_size: 32
lds_bytes: 65536
features: [wmma]
generic: gfx11-generic
tuning_from: gfx1100
models:
  AMD Radeon RX 7700: 20
  AMD Radeon PRO W7700: 24
  AMD Radeon RX 7700 XT: 27
  AMD Radeon PRO V710: 27
  AMD Radeon RX 7800 XT: 30
