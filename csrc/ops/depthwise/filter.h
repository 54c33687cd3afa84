// The packed filters of a convolution in which each output reads one input channel, or a few.
#pragma once

#include "base/memory.h"
#include "kernels/api/kernel.h"
#include "ops/depthwise/images.h"
#include "output/plan.h"

namespace fastgemm {

struct DepthwiseFilter {
  // Whether these loops beat a product for each channel group.
  static bool suits(const Kernel& kernel, Type type, const FilterShape& shape);

  DepthwiseFilter(const Kernel& kernel, Type type, const Byte* filters, const FilterShape& shape,
                  const PerIndex<std::int32_t>& zero_point);

  bool has_groups() const { return !vectors.empty(); }

  const Kernel& kernel;
  const DepthwiseKernel& loops;
  FilterShape shape;
  Index repeats;  // outputs that read each input channel, unless there are channel groups
  Index interleave, line_count;  // rows of the filter in each line, and lines of the filter
  // The weights have their zero point taken out. One that then passes int8 is the sum of up to
  // three layers, each of which repeats the lines.
  Index layers = 1;
  Buffer weights;
  std::vector<std::int32_t> sums;  // of each output's weights
  // See ChannelGroups.
  Index words = 1;
  std::vector<GroupVector> vectors;
  std::vector<std::int32_t> lanes;
};

}  // namespace fastgemm
