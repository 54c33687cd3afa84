#include "driver/depthwise_task.h"

namespace fastgemm {
namespace {

template <class Unit>
void repeat_units(const Byte* __restrict source, Index count, Index times,
                  Byte* __restrict target) {
  const auto unit = [&](Index i) {
    Unit value;
    std::memcpy(&value, source + i * sizeof value, sizeof value);
    return value;
  };
  // The compiler vectorizes powers of two that it knows.
  const auto repeat_exactly = [&](auto known) {
    for (Index i = 0; i < count; ++i) {
      const Unit value = unit(i);
      for (Index j = 0; j < known; ++j)
        std::memcpy(target + (i * known + j) * sizeof value, &value, sizeof value);
    }
  };
  if (times == 2) return repeat_exactly(std::integral_constant<Index, 2>());
  if (times == 4) return repeat_exactly(std::integral_constant<Index, 4>());
  if (times == 8) return repeat_exactly(std::integral_constant<Index, 8>());
  // Every store runs ahead, and the next one mends it.
  const Index bytes = times * Index{sizeof(Unit)};
  const auto store_words = [&](Index reach) {
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) {
      const std::uint64_t word = unit(i) * (UINT64_MAX / static_cast<Unit>(-1));
      for (Index at = 0; at < reach; at += 8) std::memcpy(target + i * bytes + at, &word, 8);
    }
  };
  if (bytes <= 8) return store_words(8);
  store_words(bytes);
}

}  // namespace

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

const Byte* DepthwiseTask::loose_row(Index line, Index tap, Range xs, Index excess) const {
  const Byte* row = image_row(line, tap, xs.begin);
  const Index bytes = xs.size() * patches.pixel_bytes;
  if (row == nullptr || patches.end - row >= bytes + excess) return row;
  return static_cast<Byte*>(std::memcpy(task.scratch.take(bytes), row, bytes));
}

void DepthwiseTask::repeat_channels(const Byte* source, Index pixels, Index channel_bytes,
                                    Byte* target) const {
  const auto repeat = channel_bytes == 4 ? repeat_units<std::uint32_t> : repeat_units<std::uint8_t>;
  repeat(source, pixels * inputs, p.n / inputs, target);
}

Range DepthwiseTask::wanted_by(Range pixels) const {
  const Window& x = patches.x;
  return {x.position(pixels.begin, 0), x.position(pixels.end - 1, x.taps - 1) + 1};
}

Range DepthwiseTask::inside(Range xs) const {
  const Index size = patches.x.size;
  return {std::clamp<Index>(xs.begin, 0, size), std::clamp<Index>(xs.end, 0, size)};
}

DepthwiseJob DepthwiseTask::job_for(const Byte* const* lines, Index count, Range span,
                                    Range pixels) const {
  const Window& x = patches.x;
  return {lines,
          count,
          span.size(),
          p.n,
          patches.pixel_bytes,
          x.position(pixels.begin, 0) - span.begin,
          x.stride,
          x.dilation,
          x.taps,
          fill(),
          flip,
          filter.weights.get(),
          start,
          pixels.size(),
          nullptr,
          0,
          0};
}

}  // namespace fastgemm
