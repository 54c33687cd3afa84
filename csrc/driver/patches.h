// The row source of a convolution. Row i is the patch under output pixel i, read from the image
// where it lies; only segments that cross the image's edge are copied.
#pragma once

#include "driver/product.h"

namespace fastgemm {

// A filter's path along one axis of the image.
struct Window {
  Index size, taps, stride, dilation, padding, outputs;

  Index position(Index output, Index tap) const {
    return output * stride + tap * dilation - padding;
  }
  bool contains(Index position) const { return position >= 0 && position < size; }
};

// How a filter's depth divides. A "run" is the taps that lie side by side in the image.
struct FilterLayout {
  Index run_taps;
  bool gathered;  // runs are too short to read one by one, so whole patches are copied
  Slice depth;
};

FilterLayout choose_filter_layout(const Engine& engine, Index height, Index width, Index channels,
                                  bool rows_are_runs);

// A batch of dense NHWC images.
struct Patches {
  Window y, x;
  Index pixel_bytes;
  Index tap_bytes;  // of the channels in one group
  FilterLayout layout;
  const Byte* end;
};

// The byte that stands for real zero in the image.
inline Byte padding_byte(const Product& p) { return static_cast<Byte>(p.plan->a_zero_point[0]); }

RowTable patch_rows(const Product& p, Range rows, const Slice& slice, Index reach,
                    Scratch& scratch);

}  // namespace fastgemm
