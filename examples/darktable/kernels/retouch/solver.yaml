description: darktable's retouch program.
kernels:
  - source: retouch.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
