// Convolution in which each output channel reads one input channel, or a few.
#pragma once

#include "driver/patches.h"

namespace fastgemm {

struct FilterShape {
  Index outputs, height, width, channels;  // channels per group
  Index groups;
  Index dilation_x;
};

struct DepthwiseFilter {
  // `filters` is dense OHWI, with one channel per group unless it is for Engine::grouped.
  DepthwiseFilter(const Kernel& kernel, Type type, const Byte* filters, const FilterShape& shape,
                  bool grouped, const PerIndex<std::int32_t>& zero_point);

  // The product has one row for each output pixel and one column for each output, and is narrow.
  void run(const Product& product, Team team) const;

  Index all_lines() const { return line_count * layers; }

  Index line_count;  // of the image, each holding depthwise_group rows, or one if grouped
  // A weight less its zero point may pass 127, and is then the sum of up to three layers.
  Index layers = 1;
  Buffer weights;
  std::vector<std::int32_t> sums;
  // See Groups; 0 and empty unless grouped.
  Index words = 0;
  std::vector<Index> offsets;
  std::vector<std::int32_t> lanes;
};

}  // namespace fastgemm
