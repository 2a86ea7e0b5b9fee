description: darktable's locallaplacian program.
kernels:
  - source: locallaplacian.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
