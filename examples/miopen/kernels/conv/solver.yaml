description: The kernels that MIOpen needs for the convolutions of ResNet-50
miopen:
  problems: [resnet50.txt]
