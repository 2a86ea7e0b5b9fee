description: darktable's demosaic_markesteijn program.
kernels:
  - source: demosaic_markesteijn.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
