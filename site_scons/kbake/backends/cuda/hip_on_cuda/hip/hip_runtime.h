// Lets a HIP source compile for NVIDIA. What the two languages share is built into nvcc and NVRTC.
#pragma once
#ifndef __HIP_PLATFORM_NVIDIA__
#define __HIP_PLATFORM_NVIDIA__ 1
#endif
