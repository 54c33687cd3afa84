// Convolution in which each output channel reads one input channel, or a few.
#pragma once

#include "driver/patches.h"

namespace fastgemm {

struct FilterShape {
  Index outputs, height, width, channels;  // channels per group
  Index groups;
  Index dilation_x;
};

// Whether the groups are so small that Engine::grouped beats tiles.
bool suits_grouped(const Kernel& kernel, Type type, const FilterShape& shape);

struct DepthwiseFilter {
  // `filters` is dense OHWI, with one channel per group unless it suits_grouped.
  DepthwiseFilter(const Kernel& kernel, Type type, const Byte* filters, const FilterShape& shape,
                  const PerIndex<std::int32_t>& zero_point);

  // The product has one row for each output pixel and one column for each output, and is narrow.
  void run(const Product& product, Team team) const;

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
