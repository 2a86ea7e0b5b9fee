# AMD's specification pages list no product for this processor, so num_cu is a placeholder.
num_cu: [8]
placeholder_num_cu: true
wave_size: 64
lds_bytes: 65536
features: []
generic: gfx9-generic
