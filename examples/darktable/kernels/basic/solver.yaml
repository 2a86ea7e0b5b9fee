description: darktable's basic program.
kernels:
  - source: basic.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
