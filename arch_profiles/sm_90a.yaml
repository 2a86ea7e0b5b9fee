# sm_90 with the features of this very GPU.
num_cu: [114, 132]
wave_size: 32
lds_bytes: 232448
features: [mma, cp_async, tma, wgmma]
tuning_from: sm_90
models:
  NVIDIA H100 PCIe: 114
  NVIDIA H100 80GB HBM3: 132
  NVIDIA H100 NVL: 132
  NVIDIA H200 NVL: 132
  NVIDIA H200: 132
