description: darktable's bloom program.
kernels:
  - source: bloom.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
