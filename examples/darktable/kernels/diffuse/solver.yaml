description: darktable's diffuse program.
kernels:
  - source: diffuse.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
