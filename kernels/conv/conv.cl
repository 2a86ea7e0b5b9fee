// Direct 2-D convolution in f32, as neural networks define it: the filter is not flipped.
//
//   input     batch x CHANNELS x HEIGHT x WIDTH, read as if surrounded by PAD zeros
//   weights   FILTERS x CHANNELS x WINDOW x WINDOW
//   output    batch x FILTERS x OUT_HEIGHT x OUT_WIDTH
//
// A work-item computes one pixel for FILTERS_PER_ITEM filters, which share each input value that it loads.
// The grid's x covers the output's pixels, y the groups of filters, and z the batch.
#include "work_item.h"

#define OUT_HEIGHT ((HEIGHT + 2 * PAD - WINDOW) / STRIDE + 1)
#define OUT_WIDTH ((WIDTH + 2 * PAD - WINDOW) / STRIDE + 1)
#define OUT_PIXELS (OUT_HEIGHT * OUT_WIDTH)
#define FILTER_LENGTH (CHANNELS * WINDOW * WINDOW)

__kernel __attribute__((reqd_work_group_size(BLOCK, 1, 1)))
void conv(__global const float* restrict input, __global const float* restrict weights,
          __global float* restrict output) {
  const int pixel = group_id_x() * BLOCK + local_id_x();
  if (pixel >= OUT_PIXELS) return;

  const long image = group_id_z();
  const long first_filter = group_id_y() * FILTERS_PER_ITEM;
  input += image * CHANNELS * HEIGHT * WIDTH;
  weights += first_filter * FILTER_LENGTH;
  output += (image * FILTERS + first_filter) * OUT_PIXELS + pixel;

  const int top = pixel / OUT_WIDTH * STRIDE - PAD;
  const int left = pixel % OUT_WIDTH * STRIDE - PAD;
  float sums[FILTERS_PER_ITEM] = {0.0f};
  for (int channel = 0; channel < CHANNELS; ++channel) {
    for (int dy = 0; dy < WINDOW; ++dy) {
      for (int dx = 0; dx < WINDOW; ++dx) {
        const int y = top + dy;
        const int x = left + dx;
        if (y < 0 || y >= HEIGHT || x < 0 || x >= WIDTH) continue;

        const float value = input[((long)channel * HEIGHT + y) * WIDTH + x];
        const int tap = (channel * WINDOW + dy) * WINDOW + dx;
        for (int f = 0; f < FILTERS_PER_ITEM; ++f) sums[f] += value * weights[f * FILTER_LENGTH + tap];
      }
    }
  }
  for (long f = 0; f < FILTERS_PER_ITEM; ++f) output[f * OUT_PIXELS] = sums[f];
}
