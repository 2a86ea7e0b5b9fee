description: darktable's nlmeans program.
kernels:
  - source: nlmeans.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
