#include "driver/convolution.h"

namespace fastgemm {

Convolution::Convolution(const Kernel& kernel, Type type, const Byte* filters, FilterShape shape, const Plan& plan, const Team& team)
    : shape(shape), kernel_(kernel), type_(type),
      layout_(choose_filter_layout(engine_for(kernel, type), shape.height, shape.width, shape.channels, shape.groups == 1 && shape.dilation_x == 1)) {
  const Index element = size_of(type), depth = layout_.depth.elements(), per_group = shape.outputs / shape.groups;
  const Matrix b{const_cast<Byte*>(filters), element, depth * element};
  // With enough outputs to each input, a group fills a tile's vectors and is better off there.
  const bool fills_tiles = per_group * 4 >= kernel.vector_bytes * (shape.groups == 1 ? 1 : 4);
  if (shape.channels == 1 && !fills_tiles && !plan.is_wide(type, depth)) {
    depthwise_.emplace(kernel, type, b, shape.height, shape.width, shape.outputs, plan.b_zero_point);
    return;
  }
  groups_.reserve(shape.groups);
  for (Index g = 0; g < shape.groups; ++g) groups_.emplace_back(kernel, type, b.from(0, g * per_group), layout_.depth, per_group, true, team);
}

void Convolution::run(const Byte* images, Type type, Index count, Window y, Window x, const Plan& plan, Byte* out, const Team& team) const {
  const Index element = size_of(type), result = size_of(plan.result), per_group = shape.outputs / shape.groups;
  const Index tap_bytes = shape.channels * element, pixel_bytes = tap_bytes * shape.groups;
  const Patches patches{y, x, pixel_bytes, tap_bytes, layout_, images + count * y.size * x.size * pixel_bytes};
  Product p;
  p.kernel = &kernel_;
  p.plan = &plan;
  p.m = count * y.outputs * x.outputs;
  p.n = depthwise_ ? shape.outputs : per_group;
  p.depth = layout_.depth;
  p.a_type = type;
  p.b_type = type_;
  p.a = {const_cast<Byte*>(images), pixel_bytes, element};
  p.patches = &patches;
  p.out = {out, shape.outputs * result, result};
  if (depthwise_) return depthwise_->run(p, team);
  const auto is_pointwise = [](const Window& w) { return w.taps == 1 && w.stride == 1 && w.outputs == w.size; };
  if (is_pointwise(y) && is_pointwise(x)) p.patches = nullptr;
  const BatchAxis groups{shape.groups, tap_bytes, 0, per_group * result};
  p.packed = groups_.data();
  p.axes = &groups;
  p.axis_count = 1;
  p.grouped = true;
  fastgemm::run(p, team);
}

}  // namespace fastgemm
