# NVIDIA names no product for this processor, so num_cu is a placeholder.
num_cu: [8]
placeholder_num_cu: true
wave_size: 32
lds_bytes: 101376
features: [mma, cp_async]
