description: darktable's basecurve program.
kernels:
  - source: basecurve.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
