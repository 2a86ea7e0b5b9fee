description: darktable's atrous program.
kernels:
  - source: atrous.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
