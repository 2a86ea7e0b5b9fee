// Tile arithmetic: how a workgroup divides a block of a row-major matrix among its work-items.
#ifndef KERNELS_TILE_H
#define KERNELS_TILE_H

#include "device.h"

// The work-items form a square, and each owns every GROUP_SIDE-th row and column of a tile.
// Neighbours therefore touch neighbouring addresses, both in LDS and in global memory.
constexpr int GROUP_SIDE = 16;
constexpr int GROUP_SIZE = GROUP_SIDE * GROUP_SIDE;

// Needs size > 0; in return it cannot overflow.
DEVICE int tile_count(int size, int tile) { return (size - 1) / tile + 1; }

// A matrix may have more than 2^31 elements, though neither of its sides does.
DEVICE long long offset_of(int row, int col, int cols) { return static_cast<long long>(row) * cols + col; }

// Copies the Rows x Cols block at (top, left) into LDS, as f32, with zeros past the matrix's edges.
// Its element (r, c) goes to lds[r * RowStep + c * ColStep], so the copy can pad and transpose.
template <int Rows, int Cols, int RowStep, int ColStep, typename T>
DEVICE void stage_tile(float* lds, const T* matrix, int rows, int cols, int top, int left) {
  static_assert(Rows * Cols % GROUP_SIZE == 0, "a staged tile must be a multiple of the workgroup's size");
#pragma unroll
  for (int first = 0; first < Rows * Cols; first += GROUP_SIZE) {
    const int r = (first + local_id()) / Cols;
    const int c = (first + local_id()) % Cols;
    const bool inside = r < rows - top && c < cols - left;
    lds[r * RowStep + c * ColStep] = inside ? load_float(matrix + offset_of(top + r, left + c, cols)) : 0.0f;
  }
}

// One work-item's share of a Rows x Cols tile, held in registers.
template <int Rows, int Cols>
class RegisterTile {
  static_assert(Rows % GROUP_SIDE == 0 && Cols % GROUP_SIDE == 0, "tile sides must be multiples of 16");
  static constexpr int OWN_ROWS = Rows / GROUP_SIDE;
  static constexpr int OWN_COLS = Cols / GROUP_SIDE;

  float sums[OWN_ROWS][OWN_COLS] = {};

  static DEVICE int tile_row(int i) { return i * GROUP_SIDE + local_id() / GROUP_SIDE; }
  static DEVICE int tile_col(int j) { return j * GROUP_SIDE + local_id() % GROUP_SIDE; }

 public:
  // `column` has Rows values and `row` has Cols.
  DEVICE void add_outer_product(const float* column, const float* row) {
#pragma unroll
    for (int i = 0; i < OWN_ROWS; ++i) {
#pragma unroll
      for (int j = 0; j < OWN_COLS; ++j) sums[i][j] += column[tile_row(i)] * row[tile_col(j)];
    }
  }

  // Writes the tile at (top, left), leaving out what lies past the matrix's edges.
  template <typename T>
  DEVICE void store(T* matrix, int rows, int cols, int top, int left) const {
#pragma unroll
    for (int i = 0; i < OWN_ROWS; ++i) {
#pragma unroll
      for (int j = 0; j < OWN_COLS; ++j) {
        const int r = tile_row(i);
        const int c = tile_col(j);
        if (r < rows - top && c < cols - left) store_float(matrix + offset_of(top + r, left + c, cols), sums[i][j]);
      }
    }
  }
};

#endif
