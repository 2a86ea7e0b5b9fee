description: darktable's denoiseprofile program.
kernels:
  - source: denoiseprofile.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
