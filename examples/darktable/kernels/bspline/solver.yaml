description: darktable's bspline program.
kernels:
  - source: bspline.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
