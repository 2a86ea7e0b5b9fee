description: The softmax of each row of a matrix.
applies: arch.vendor == 'amd' and rows > 0 and columns > 0
problem:
  dtype: [float, half]
  rows: int
  columns: int
arguments: [y, x]
kernels:
  # The source instantiates both kernels itself, so they share one object.
  - source: softmax.hip
    entry: attention::softmax<${dtype}>
    args: [y, x, columns]
    include: [../include]
    block: [256]
    grid: [rows]
