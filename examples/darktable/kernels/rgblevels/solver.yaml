description: darktable's rgblevels program.
kernels:
  - source: rgblevels.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
