description: darktable's colorspaces program.
kernels:
  - source: colorspaces.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
