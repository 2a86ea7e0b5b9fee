// The type of a matrix element in memory: f16 when HALF is 1, f32 when it is 0.
#ifndef KERNELS_ELEMENT_H
#define KERNELS_ELEMENT_H

#include "device.h"

#ifndef HALF
#error "define HALF as 1 for f16 or 0 for f32"
#elif HALF
typedef f16 element;
#else
typedef float element;
#endif

#endif
