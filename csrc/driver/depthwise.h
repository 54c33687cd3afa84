// Convolution in which each output channel reads one input channel.
#pragma once

#include "driver/patches.h"

namespace fastgemm {

class DepthwiseFilter {
 public:
  // `taps` is (height * width, channels).
  DepthwiseFilter(const Kernel& kernel, Type type, const Matrix& taps, Index height, Index width,
                  Index channels, const PerIndex<std::int32_t>& zero_point);

  // The product has one row for each output pixel and one column for each channel, and is narrow.
  void run(const Product& product, Team team) const;

 private:
  class Loops;

  Index line_count_;  // of the image, each holding depthwise_group rows
  // A weight less its zero point may pass 127, and is then the sum of up to three layers.
  Index layers_ = 1;
  Buffer weights_;
  std::vector<std::int32_t> sums_;
};

}  // namespace fastgemm
