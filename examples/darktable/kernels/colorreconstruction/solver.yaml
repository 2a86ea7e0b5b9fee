description: darktable's colorreconstruction program.
kernels:
  - source: colorreconstruction.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
