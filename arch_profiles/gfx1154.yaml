# AMD's specification pages list no product for this processor, so num_cu is a placeholder.
num_cu: [8]
placeholder_num_cu: true
wave_size: 32
lds_bytes: 65536
features: [wmma]
generic: gfx11-generic
tuning_from: gfx1100
