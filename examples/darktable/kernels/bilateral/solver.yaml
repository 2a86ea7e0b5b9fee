description: darktable's bilateral program.
kernels:
  - source: bilateral.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
