description: darktable's basicadj program.
kernels:
  - source: basicadj.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
