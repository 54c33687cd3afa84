// Packed filters, and the product that applies them to a batch of images.
#pragma once

#include <optional>

#include "driver/depthwise.h"
#include "driver/packed.h"

namespace fastgemm {

class Convolution {
 public:
  // `filters` is dense OHWI. The plan is the one that allows the largest sums.
  Convolution(const Kernel& kernel, Type type, const Byte* filters, FilterShape shape,
              const Plan& plan, const Team& team);

  // The images and the result are dense NHWC.
  void run(const Byte* images, Type type, Index count, Window y, Window x, const Plan& plan,
           Byte* out, const Team& team) const;

  const FilterShape& shape() const { return shape_; }

 private:
  const Kernel& kernel_;
  Type type_;
  FilterShape shape_;
  FilterLayout layout_{};
  std::vector<PackedWeights> groups_;
  std::optional<DepthwiseFilter> depthwise_;
};

}  // namespace fastgemm
