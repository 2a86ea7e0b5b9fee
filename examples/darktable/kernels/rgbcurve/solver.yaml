description: darktable's rgbcurve program.
kernels:
  - source: rgbcurve.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
