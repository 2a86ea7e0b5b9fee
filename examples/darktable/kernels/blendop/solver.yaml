description: darktable's blendop program.
kernels:
  - source: blendop.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
