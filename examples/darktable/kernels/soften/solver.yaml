description: darktable's soften program.
kernels:
  - source: soften.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
