// HIP's __half and its functions have CUDA's names.
#pragma once
#include <cuda_fp16.h>
