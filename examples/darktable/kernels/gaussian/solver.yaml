description: darktable's gaussian program.
kernels:
  - source: gaussian.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
