# The runtime counts workgroup processors, half the advertised CUs.
num_cu: [24, 28, 32]
wave_size: 32
lds_bytes: 65536
features: [wmma_gfx12, fp8, sparse]
generic: gfx12-generic
models:
  AMD Radeon RX 9070 GRE: 24
  AMD Radeon AI PRO R9600D: 24
  AMD Radeon RX 9070: 28
  AMD Radeon RX 9070 XT: 32
  AMD Radeon AI PRO R9700: 32
