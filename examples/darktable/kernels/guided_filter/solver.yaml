description: darktable's guided_filter program.
kernels:
  - source: guided_filter.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
