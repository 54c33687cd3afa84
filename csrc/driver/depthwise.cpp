#include "driver/depthwise.h"

#include "driver/blocking.h"
#include "driver/depthwise_task.h"

namespace fastgemm {

bool suits_grouped(const Kernel& kernel, Type type, const FilterShape& shape) {
  const Index lanes = kernel.vector_bytes / 4, outputs = shape.outputs / shape.groups,
              bytes = shape.channels * size_of(type);
  // Tiles do well with 16 outputs to a group, and narrow ones in float32 with a vector.
  const Index most = lanes == 16 ? 16 : type == Type::kFloat32 ? lanes - 1 : 15;
  if (engine_for(kernel, type).grouped == nullptr || shape.groups == 1 || outputs < 1 ||
      outputs > most || bytes == 0 || bytes % 4 != 0 ||
      (shape.channels == 1 && (outputs == 1 || lanes < 16)))
    return false;
  const Index most_groups =
      lanes % outputs == 0 ? lanes / outputs : (lanes + 2 * outputs - 2) / outputs;
  return most_groups * bytes <= kernel.vector_bytes;
}

DepthwiseFilter::DepthwiseFilter(const Kernel& kernel, Type type, const Byte* filters,
                                 const FilterShape& shape, const PerIndex<std::int32_t>& zero_point)
    : sums(shape.outputs) {
  const bool real = type == Type::kFloat32, grouped = suits_grouped(kernel, type, shape);
  const Index element = size_of(type), depth = shape.height * shape.width * shape.channels;
  const Index group = grouped ? 1 : engine_for(kernel, type).depthwise_group,
              unit = grouped || real ? 4 : group;
  line_count = ceil_div(shape.height, group);
  const auto weight = [&](Index output, Index k) {
    const Byte value = filters[output * depth + k];
    return (type == Type::kInt8 ? int{static_cast<std::int8_t>(value)} : int{value}) -
           zero_point[output];
  };
  const int least = grouped ? -128 : -127;
  int lowest = 0, highest = 0;
  for (Index c = 0; c < shape.outputs && !real; ++c) {
    for (Index k = 0; k < depth; ++k) {
      sums[c] += weight(c, k);
      lowest = std::min(lowest, weight(c, k));
      highest = std::max(highest, weight(c, k));
    }
  }
  layers = std::max({Index{1}, ceil_div(highest, 127), ceil_div(-lowest, -least)});

  // Outputs lie side by side in blocks: a vector each if grouped, and otherwise one for all.
  const Index block = grouped ? kernel.vector_bytes / 4 : std::max<Index>(shape.outputs, 1);
  const Index tap_bytes = block * unit, word_bytes = shape.width * tap_bytes,
              line_bytes = ceil_div(shape.channels * element, 4) * word_bytes,
              layer_bytes = line_count * line_bytes;
  const Index bytes = ceil_div(shape.outputs, block) * layers * layer_bytes + 4 * kMaxVectorBytes;
  weights = allocate(bytes);
  std::memset(weights.get(), 0, bytes);
  for (Index c = 0; c < shape.outputs; ++c) {
    Byte* first = weights.get() + c / block * layers * layer_bytes + c % block * unit;
    for (Index y = 0, k = 0; y < shape.height; ++y) {
      Byte* line = first + y / group * line_bytes + y % group;
      for (Index x = 0; x < shape.width; ++x) {
        for (Index at = 0; at < shape.channels * element; at += element, ++k) {
          Byte* target = line + at / 4 * word_bytes + x * tap_bytes + at % 4;
          if (real) std::memcpy(target, filters + (c * depth + k) * 4, 4);
          for (int rest = real ? 0 : weight(c, k); rest != 0; target += layer_bytes) {
            const int part = std::clamp(rest, least, 127);
            *target = static_cast<Byte>(part);
            rest -= part;
          }
        }
      }
    }
  }
  if (!grouped) return;
  words = shape.channels * element / 4;
  lanes.resize(align_up(shape.outputs, block));
  for (Index c = 0, per_group = shape.outputs / shape.groups; c < shape.outputs; ++c) {
    if (c % block == 0) offsets.push_back(c / per_group * words * 4);
    lanes[c] = static_cast<std::int32_t>(c / per_group * words - offsets.back() / 4);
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

const Byte* DepthwiseTask::loose_row(Index line, Index tap, Range xs, Index excess) const {
  const Byte* row = image_row(line, tap, xs.begin);
  const Index bytes = xs.size() * patches.pixel_bytes;
  if (row == nullptr || patches.end - row >= bytes + excess) return row;
  return static_cast<Byte*>(std::memcpy(task.scratch.take(bytes), row, bytes));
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
    if (words != 0) return run_grouped(share);
    if (!run_3x3(share)) run_interleaved(share);
  });
}

}  // namespace fastgemm
