description: darktable's negadoctor program.
kernels:
  - source: negadoctor.cl
    options: [-cl-std=CL1.2, -w]
    defines: {AMD: 1}
