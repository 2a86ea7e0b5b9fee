# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [35, 40, 42, 48]
wave_size: 32
lds_bytes: 65536
features: [wmma]
generic: gfx11-generic
models:
  AMD Radeon PRO W7800: 35
  AMD Radeon RX 7900 GRE: 40
  AMD Radeon RX 7900 XT: 42
  AMD Radeon RX 7900 XTX: 48
  AMD Radeon PRO W7900: 48
