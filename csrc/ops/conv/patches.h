// The row source of a convolution. Row i is the patch under output pixel i, read from the image
// where it lies. Only segments that cross the image's edge are copied.
#pragma once

#include "ops/depthwise/images.h"
#include "ops/gemm/product.h"

namespace fastgemm {

// How a filter's depth divides. A "run" is the taps that lie side by side in the image.
struct PatchLayout {
  PatchLayout(const Kernel& kernel, Type type, const FilterShape& shape, Index dilation_x);

  Index run_taps;
  Index tap_bytes;  // of the channels in one channel group
  bool gathered;    // the runs are too short to read one by one, so whole patches are copied
  Slice depth;
};

// The product's `a` points at its channel group in the first pixel of the images.
struct Patches final : RowSource {
  Patches(const Images& images, const PatchLayout& layout) : images(images), layout(layout) {}

  RowTable fetch(const Product& p, Range rows, const Slice& slice, Index reach,
                 Scratch& scratch) const override;

  const Images& images;
  const PatchLayout& layout;
};

}  // namespace fastgemm
