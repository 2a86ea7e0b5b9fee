// Transposes a row-major f32 matrix.
//
//   input        rows x cols
//   output       cols x rows
//   rows, cols   32-bit, positive
//   square       16 x 17 floats of dynamic LDS: the launch's shared_bytes
//
// A 16 x 16 workgroup turns one square in LDS, so that it both reads and writes memory along rows.
#include "work_item.h"

#define SIDE 16
#define PITCH (SIDE + 1)  // The spare float spreads each column of the square over the LDS banks.

__kernel __attribute__((reqd_work_group_size(SIDE, SIDE, 1)))
void transpose(__global const float* restrict input, __global float* restrict output, int rows, int cols,
               __local float* square) {
  const int x = local_id_x();
  const int y = local_id_y();
  const long top = group_id_y() * SIDE;
  const long left = group_id_x() * SIDE;

  if (top + y < rows && left + x < cols) square[y * PITCH + x] = input[(top + y) * cols + left + x];
  group_barrier();
  if (left + y < cols && top + x < rows) output[(left + y) * rows + top + x] = square[x * PITCH + y];
}
