# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [14, 16]
wave_size: 32
lds_bytes: 65536
features: [wmma_gfx12, fp8, sparse]
generic: gfx12-generic
tuning_from: gfx1201
models:
  AMD Radeon RX 9060: 14
  AMD Radeon RX 9060 XT: 16
