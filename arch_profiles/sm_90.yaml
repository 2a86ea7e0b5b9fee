num_cu: [114, 132]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma]
models:
  NVIDIA H100 PCIe: 114
  NVIDIA H100 80GB HBM3: 132
  NVIDIA H100 NVL: 132
  NVIDIA H200 NVL: 132
  NVIDIA H200: 132
  NVIDIA H800: 132
  NVIDIA H20: 78
  NVIDIA H20-3e: 78
