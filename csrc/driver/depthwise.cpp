#include "driver/depthwise.h"

#include "driver/blocking.h"
#include "driver/depthwise_task.h"

namespace fastgemm {

DepthwiseFilter::DepthwiseFilter(const Kernel& kernel, Type type, const Matrix& taps, Index height,
                                 Index width, Index channels,
                                 const PerIndex<std::int32_t>& zero_point)
    : sums(channels) {
  const bool real = type == Type::kFloat32;
  const Index group = engine_for(kernel, type).depthwise_group, unit = real ? 4 : group;
  line_count = ceil_div(height, group);
  const auto weight = [&](Index tap, Index c) {
    const Byte value = *taps.at(tap, c);
    return (type == Type::kInt8 ? int{static_cast<std::int8_t>(value)} : int{value}) -
           zero_point[c];
  };
  for (Index c = 0; c < channels && !real; ++c) {
    for (Index tap = 0; tap < height * width; ++tap) {
      sums[c] += weight(tap, c);
      layers = std::max(layers, ceil_div(std::abs(weight(tap, c)), 127));
    }
  }
  const Index tap_bytes = channels * unit, layer_bytes = line_count * width * tap_bytes;
  const Index bytes = layers * layer_bytes + 4 * kMaxVectorBytes;
  weights = allocate(bytes);
  std::memset(weights.get(), 0, bytes);
  for (Index c = 0; c < channels; ++c) {
    for (Index y = 0; y < height; ++y) {
      Byte* target = weights.get() + y / group * width * tap_bytes + c * unit + y % group;
      for (Index tap = y * width; tap < (y + 1) * width; ++tap, target += tap_bytes) {
        if (real) std::memcpy(target, taps.at(tap, c), 4);
        for (int rest = real ? 0 : weight(tap, c), layer = 0; rest != 0; ++layer) {
          const int part = std::clamp(rest, -127, 127);
          target[layer * layer_bytes] = static_cast<Byte>(part);
          rest -= part;
        }
      }
    }
  }
}

DepthwiseTask::DepthwiseTask(const DepthwiseFilter& filter, const Task& task)
    : filter(filter),
      task(task),
      p(task.product),
      patches(*p.patches),
      engine(p.engine()),
      output(task),
      inputs(patches.pixel_bytes / p.element_bytes()),
      unit(engine.depthwise_group * p.element_bytes()),
      start(task.scratch.take<std::int32_t>(p.n + kMaxPanelColumns)) {
  const int shift = shift_to(mixes_signs(engine), p.a_type), zero = p.plan->a_zero_point[0] + shift;
  flip = flip_of(shift);
  for (Index c = 0, count = p.n; c < count; ++c) start[c] = p.plan->bias[c] - zero * filter.sums[c];
}

const Byte* DepthwiseTask::make_padding(Index bytes) const {
  return static_cast<Byte*>(std::memset(task.scratch.take(bytes), padding_byte(p), bytes));
}

const Byte* DepthwiseTask::image_row(Index line, Index tap, Index x) const {
  const Window& y = patches.y;
  const Index at = y.position(line % y.outputs, tap);
  if (!y.contains(at)) return nullptr;
  return p.a.data + ((line / y.outputs * y.size + at) * patches.x.size + x) * patches.pixel_bytes;
}

Range DepthwiseTask::wanted_by(Range pixels) const {
  const Window& x = patches.x;
  return {x.position(pixels.begin, 0), x.position(pixels.end - 1, x.taps - 1) + 1};
}

Range DepthwiseTask::inside(Range xs) const {
  const Index size = patches.x.size;
  return {std::clamp<Index>(xs.begin, 0, size), std::clamp<Index>(xs.end, 0, size)};
}

DepthwiseJob DepthwiseTask::job_for(const Byte* const* lines, Index count, Range span, Range pixels,
                                    const Matrix& sums) const {
  const Window& x = patches.x;
  return {lines,
          count,
          span.size(),
          p.n,
          x.position(pixels.begin, 0) - span.begin,
          x.stride,
          x.dilation,
          x.taps,
          fill(),
          flip,
          filter.weights.get(),
          start,
          pixels.size(),
          sums.data,
          sums.row_stride,
          0};
}

void DepthwiseFilter::run(const Product& p, Team team) const {
  if (p.m == 0 || p.n == 0) return;
  const Index width = p.patches->x.outputs, lines = p.m / width;
  team.threads = useful_threads(static_cast<double>(p.m * p.n * p.depth.elements()) *
                                    (p.is_real() ? 5 : 3) / p.kernel->vector_bytes,
                                team.threads);
  const Index tasks = team.threads == 1 ? 1 : std::min<Index>(lines, Index{2} * team.threads);
  for_each_task(team, tasks, [&](Index i, Worker& worker) {
    const Task task(p, {lines * i / tasks * width, lines * (i + 1) / tasks * width}, {0, p.n},
                    worker);
    const DepthwiseTask share(*this, task);
    if (!run_3x3(share)) run_interleaved(share);
  });
}

}  // namespace fastgemm
