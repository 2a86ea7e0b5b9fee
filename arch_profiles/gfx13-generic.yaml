# Runs on gfx1310, for which no count is published, so num_cu is a placeholder.
num_cu: [8]
placeholder_num_cu: true
wave_size: 32
lds_bytes: 196608
features: []
