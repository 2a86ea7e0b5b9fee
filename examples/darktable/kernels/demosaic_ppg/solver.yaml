description: darktable's demosaic_ppg program.
kernels:
  - source: demosaic_ppg.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
