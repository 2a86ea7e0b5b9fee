description: darktable's highpass program.
kernels:
  - source: highpass.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
