description: darktable's demosaic_other program.
kernels:
  - source: demosaic_other.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
