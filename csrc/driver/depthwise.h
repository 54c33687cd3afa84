// Convolution in which each output channel reads one input channel.
#pragma once

#include "driver/patches.h"

namespace fastgemm {

struct DepthwiseFilter {
  // `taps` is (height * width, channels).
  DepthwiseFilter(const Kernel& kernel, Type type, const Matrix& taps, Index height, Index width,
                  Index channels, const PerIndex<std::int32_t>& zero_point);

  // The product has one row for each output pixel and one column for each channel, and is narrow.
  void run(const Product& product, Team team) const;

  Index line_count;  // of the image, each holding depthwise_group rows
  // A weight less its zero point may pass 127, and is then the sum of up to three layers.
  Index layers = 1;
  Buffer weights;
  std::vector<std::int32_t> sums;
};

}  // namespace fastgemm
