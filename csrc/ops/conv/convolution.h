// Convolution: filters that are packed once, and the operation that applies them to images.
#pragma once

#include <optional>

#include "ops/conv/patches.h"
#include "ops/depthwise/depthwise.h"
#include "ops/operation.h"

namespace fastgemm {

// How a filter moves along one axis. A padding of -1 means "same".
struct AxisOptions {
  Index stride, dilation, before, after;

  // It has no outputs if the filter is larger than the padded image.
  Window over(Index size, Index taps) const;
};

struct Filters {
  Filters(const Kernel& kernel, Type type, const Byte* data, const FilterShape& shape,
          AxisOptions y, AxisOptions x, const PerIndex<std::int32_t>& zero_point, const Team& team);

  const Kernel& kernel;
  Type type;
  FilterShape shape;
  AxisOptions y, x;
  PatchLayout layout;
  // One of these holds the weights.
  std::vector<PanelWeights> groups;
  std::optional<DepthwiseFilter> depthwise;
};

class Convolve final : public Operation {
 public:
  explicit Convolve(const Filters& filters) : filters_(filters) {}

  // Returns false unless x is dense NHWC images that suit the filters and have a plan.
  bool prepare(const Array& x, const Plans& plans);
  Type result_type() const { return plan_->stage.result; }
  Shape result_shape() const {
    return {4, {images_.count, images_.y.outputs, images_.x.outputs, filters_.shape.outputs}};
  }
  void write_to(Byte* dense) { out_ = dense; }

  const char* path_name() const;
  double cycles() const override;
  void run(const Team& team) override;

 private:
  const Filters& filters_;
  Images images_{};
  const Plan* plan_ = nullptr;
  Byte* out_ = nullptr;
};

}  // namespace fastgemm
