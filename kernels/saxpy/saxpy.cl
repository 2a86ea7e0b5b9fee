// y = alpha * x + y, in f32.
//
//   alpha   float
//   x, y    `count` floats each
//   count   32-bit, positive
//
// A workgroup of BLOCK work-items updates BLOCK * VALUES_PER_ITEM consecutive values.
#include "work_item.h"

// solver.yaml repeats these two values to size an untuned launch: change them in both places.
#ifndef BLOCK
#define BLOCK 256
#endif
#ifndef VALUES_PER_ITEM
#define VALUES_PER_ITEM 4
#endif

__kernel __attribute__((reqd_work_group_size(BLOCK, 1, 1)))
void saxpy(float alpha, __global const float* restrict x, __global float* restrict y, int count) {
  const long first = (long)group_id_x() * BLOCK * VALUES_PER_ITEM + local_id_x();
  for (int i = 0; i < VALUES_PER_ITEM; ++i) {
    const long index = first + i * BLOCK;
    if (index < count) y[index] += alpha * x[index];
  }
}
