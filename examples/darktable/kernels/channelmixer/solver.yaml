description: darktable's channelmixer program.
kernels:
  - source: channelmixer.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
