description: darktable's liquify program.
kernels:
  - source: liquify.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
