description: darktable's sharpen program.
kernels:
  - source: sharpen.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
