// A convolution is a product for each channel group, unless the groups are too small for tiles.
#include "ops/conv/convolution.h"

#include <stdexcept>

namespace fastgemm {

Window AxisOptions::over(Index size, Index taps) const {
  const Index span = checked_product(taps - 1, dilation) + 1;
  const Index same = std::max<Index>((ceil_div(size, stride) - 1) * stride + span - size, 0);
  const Index room = size + (before < 0 ? same : before + after) - span;
  return {size,
          taps,
          stride,
          taps > 1 ? dilation : 1,
          before < 0 ? same / 2 : before,
          room < 0 ? 0 : room / stride + 1};
}

Filters::Filters(const Kernel& kernel, Type type, const Byte* data, const FilterShape& shape,
                 AxisOptions y, AxisOptions x, const PerIndex<std::int32_t>& zero_point,
                 const Team& team)
    : kernel(kernel),
      type(type),
      shape(shape),
      y(y),
      x(x),
      layout(kernel, type, shape, x.dilation) {
  if (zero_point.varies() && zero_point.length() != shape.outputs)
    throw std::invalid_argument("b_zero_point does not match the filters");
  if (DepthwiseFilter::suits(kernel, type, shape)) {
    depthwise.emplace(kernel, type, data, shape, zero_point);
    return;
  }
  const Matrix b{const_cast<Byte*>(data), size_of(type), shape.depth() * size_of(type)};
  const Index outputs = shape.outputs_per_group();
  for (Index g = 0; g * outputs < shape.outputs; ++g)
    groups.emplace_back(kernel, type, b.from(0, g * outputs), layout.depth, outputs, team);
}

bool Convolve::prepare(const Array& x, const Plans& plans) {
  const FilterShape& shape = filters_.shape;
  if (x.shape.ndim != 4 || !x.is_dense || x.shape[3] != shape.channels * shape.groups) return false;
  plan_ = plans.find(x.type, filters_.type);
  if (plan_ == nullptr || !plan_->suits(-1, shape.outputs)) return false;
  images_ = {x.data,
             x.type,
             x.shape[0],
             x.shape[3] * size_of(x.type),
             filters_.y.over(x.shape[1], shape.height),
             filters_.x.over(x.shape[2], shape.width),
             static_cast<Byte>(plan_->a_zero_point[0])};
  return images_.y.outputs > 0 && images_.x.outputs > 0;
}

const char* Convolve::path_name() const {
  if (!filters_.depthwise) return filters_.layout.gathered ? "gathered_tiles" : "tiles";
  return kDepthwisePathNames[static_cast<int>(choose_path(*filters_.depthwise, images_, *plan_))];
}

double Convolve::cycles() const {
  const Index outputs =
      images_.count * images_.y.outputs * images_.x.outputs * filters_.shape.outputs;
  return static_cast<double>(outputs) * static_cast<double>(filters_.shape.depth() + 8) / 32;
}

void Convolve::run(const Team& team) {
  const FilterShape& shape = filters_.shape;
  const Index result = size_of(result_type());
  const Matrix out{out_, shape.outputs * result, result};
  if (filters_.depthwise) return run_depthwise(*filters_.depthwise, images_, *plan_, out, team);
  const auto is_pointwise = [](const Window& w) {
    return w.taps == 1 && w.stride == 1 && w.outputs == w.size;
  };
  const Patches patches(images_, filters_.layout);
  const BatchAxis groups{shape.groups, filters_.layout.tap_bytes, 0,
                         shape.outputs_per_group() * result};
  Product p;
  p.kernel = &filters_.kernel;
  p.plan = plan_;
  p.m = images_.count * images_.y.outputs * images_.x.outputs;
  p.n = shape.outputs_per_group();
  p.depth = filters_.layout.depth;
  p.a_type = images_.type;
  p.b_type = filters_.type;
  p.a = {const_cast<Byte*>(images_.data), images_.pixel_bytes, size_of(images_.type)};
  p.source = is_pointwise(images_.y) && is_pointwise(images_.x) ? nullptr : &patches;
  p.panels = filters_.groups.data();
  p.b_is_packed = p.has_channel_groups = true;
  p.to.out = out;
  p.axes = &groups;
  p.axis_count = 1;
  run_product(p, team);
}

}  // namespace fastgemm
