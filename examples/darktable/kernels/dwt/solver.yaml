description: darktable's dwt program.
kernels:
  - source: dwt.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
