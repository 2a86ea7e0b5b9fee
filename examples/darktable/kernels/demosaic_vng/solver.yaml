description: darktable's demosaic_vng program.
kernels:
  - source: demosaic_vng.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
