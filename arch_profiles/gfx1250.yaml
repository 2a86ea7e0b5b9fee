# 256: the count that AMD's AITER library builds for
num_cu: [256]
wave_size: 32
lds_bytes: 327680
features: [wmma_k32]
generic: gfx12-5-generic
