description: darktable's filmic program.
kernels:
  - source: filmic.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
