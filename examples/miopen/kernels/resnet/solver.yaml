description: The kernels that MIOpen needs to train ResNet-50
miopen:
  program: [python3, train.py]
