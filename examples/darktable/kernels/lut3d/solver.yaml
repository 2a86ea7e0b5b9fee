description: darktable's lut3d program.
kernels:
  - source: lut3d.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
