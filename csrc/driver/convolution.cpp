#include "driver/convolution.h"

#include <numeric>

namespace fastgemm {

namespace {

FilterShape joined_by(FilterShape shape, Index count) {
  shape.groups /= count;
  shape.channels *= count;
  return shape;
}

// Whether the groups are so small that Engine::grouped beats tiles.
bool suits_grouped(const Kernel& kernel, Type type, const FilterShape& shape) {
  const Index lanes = kernel.vector_bytes / 4, outputs = shape.outputs / shape.groups,
              bytes = shape.channels * size_of(type);
  // With more outputs to a group, tiles waste less than the permutations cost.
  const Index most = lanes == 16 ? 16 : type == Type::kFloat32 ? lanes - 1 : 8;
  if (engine_for(kernel, type).grouped == nullptr || shape.groups == 1 || outputs < 1 ||
      outputs > most || bytes == 0 || bytes % 4 != 0 ||
      (shape.channels == 1 && (outputs == 1 || lanes < 16)))
    return false;
  const Index most_groups =
      lanes % outputs == 0 ? lanes / outputs : (lanes + 2 * outputs - 2) / outputs;
  return most_groups * bytes <= kernel.vector_bytes;
}

bool suits_depthwise(const Kernel& kernel, const FilterShape& shape) {
  // With enough outputs to each input, a group fills a tile's vectors and is better off there.
  return shape.channels == 1 &&
         shape.outputs / shape.groups < kernel.vector_bytes / (shape.groups == 1 ? 4 : 1);
}

// Small groups would leave most lanes idle, so neighbours join into one group whose filters are
// zero on each other's channels. Not for float32, where zero times NaN is NaN.
Index groups_to_join(const Kernel& kernel, Type type, const FilterShape& shape, const Plan& plan) {
  if (type == Type::kFloat32 || suits_depthwise(kernel, shape)) return 1;
  const Index outputs = std::max<Index>(shape.outputs / shape.groups, 1),
              depth = shape.height * shape.width * shape.channels;
  const auto can_join = [&](Index count) {
    return shape.groups % count == 0 && !plan.is_wide(type, count * depth);
  };
  // The grouped loop needs only whole words of inputs.
  if (const Index count = 4 / std::gcd(shape.channels, 4);
      can_join(count) && suits_grouped(kernel, type, joined_by(shape, count)))
    return count;
  Index count = std::min(shape.groups, std::max(kernel.vector_bytes / 2, 16) / outputs);
  while (count > 1 && !can_join(count)) --count;
  return std::max<Index>(count, 1);
}

std::vector<Byte> join_groups(const Byte* filters, const FilterShape& shape, Index count,
                              const Plan& plan) {
  const Index taps = shape.height * shape.width, channels = shape.channels,
              per_group = shape.outputs / shape.groups;
  std::vector<Byte> joined(shape.outputs * taps * count * channels);
  for (Index i = 0; i < shape.outputs * taps; ++i) {
    Byte* tap = joined.data() + i * count * channels;
    std::fill_n(tap, count * channels, static_cast<Byte>(plan.b_zero_point[i / taps]));
    std::copy_n(filters + i * channels, channels, tap + i / taps / per_group % count * channels);
  }
  return joined;
}

}  // namespace

Convolution::Convolution(const Kernel& kernel, Type type, const Byte* filters,
                         FilterShape filter_shape, const Plan& plan, const Team& team)
    : kernel_(kernel), type_(type), shape_(filter_shape) {
  const Index element = size_of(type), taps = shape_.height * shape_.width;
  std::vector<Byte> joined;
  if (const Index count = groups_to_join(kernel, type, shape_, plan); count > 1) {
    joined = join_groups(filters, shape_, count, plan);
    filters = joined.data();
    shape_ = joined_by(shape_, count);
  }
  const bool grouped = suits_grouped(kernel, type, shape_);
  if ((grouped || suits_depthwise(kernel, shape_)) && !plan.is_wide(type, taps * shape_.channels)) {
    layout_ = {1, false, {0, 1, 0, taps * shape_.channels}};
    depthwise_.emplace(kernel, type, filters, shape_, grouped, plan.b_zero_point);
    return;
  }
  layout_ = choose_filter_layout(engine_for(kernel, type), shape_.height, shape_.width,
                                 shape_.channels, shape_.groups == 1 && shape_.dilation_x == 1);
  const Matrix b{const_cast<Byte*>(filters), element, taps * shape_.channels * element};
  const Index per_group = shape_.outputs / shape_.groups;
  groups_.reserve(shape_.groups);
  for (Index g = 0; g < shape_.groups; ++g)
    groups_.emplace_back(kernel, type, b.from(0, g * per_group), layout_.depth, per_group, true,
                         team);
}

void Convolution::run(const Byte* images, Type type, Index count, Window y, Window x,
                      const Plan& plan, Byte* out, const Team& team) const {
  const Index element = size_of(type), result = size_of(plan.result),
              per_group = shape_.outputs / shape_.groups;
  const Index tap_bytes = shape_.channels * element, pixel_bytes = tap_bytes * shape_.groups;
  const Patches patches{y,         x,       pixel_bytes,
                        tap_bytes, layout_, images + count * y.size * x.size * pixel_bytes};
  Product p;
  p.kernel = &kernel_;
  p.plan = &plan;
  p.m = count * y.outputs * x.outputs;
  p.n = depthwise_ ? shape_.outputs : per_group;
  p.depth = layout_.depth;
  p.a_type = type;
  p.b_type = type_;
  p.a = {const_cast<Byte*>(images), pixel_bytes, element};
  p.patches = &patches;
  p.out = {out, shape_.outputs * result, result};
  if (depthwise_) return depthwise_->run(p, team);
  const auto is_pointwise = [](const Window& w) {
    return w.taps == 1 && w.stride == 1 && w.outputs == w.size;
  };
  if (is_pointwise(y) && is_pointwise(x)) p.patches = nullptr;
  const BatchAxis groups{shape_.groups, tap_bytes, 0, per_group * result};
  p.packed = groups_.data();
  p.axes = &groups;
  p.axis_count = 1;
  p.grouped = true;
  fastgemm::run(p, team);
}

}  // namespace fastgemm
