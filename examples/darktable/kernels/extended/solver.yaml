description: darktable's extended program.
kernels:
  - source: extended.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
