description: darktable's demosaic_rcd program.
kernels:
  - source: demosaic_rcd.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
