description: darktable's blurs program.
kernels:
  - source: blurs.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
