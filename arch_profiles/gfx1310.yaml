# AMD's specification pages list no product for this processor, so num_cu is a placeholder.
num_cu: [8]
placeholder_num_cu: true
wave_size: 32
lds_bytes: 196608
features: []
generic: gfx13-generic
