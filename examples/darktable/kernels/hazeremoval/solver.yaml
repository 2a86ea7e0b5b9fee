description: darktable's hazeremoval program.
kernels:
  - source: hazeremoval.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
