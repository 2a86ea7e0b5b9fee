# The first revision of gfx1250. It has code objects of its own, and does not load those of gfx1250.
num_cu: [256]
wave_size: 32
lds_bytes: 327680
features: [wmma_k32]
tuning_from: gfx1250
