num_cu: [56, 108]
wave_size: 32
lds_bytes: 166912
features: [mma, cp_async]
models:
  NVIDIA A30: 56
  NVIDIA A100-SXM4-80GB: 108
  NVIDIA A100-SXM4-40GB: 108
  NVIDIA A100 80GB PCIe: 108
  NVIDIA A800-SXM4-80GB: 108
