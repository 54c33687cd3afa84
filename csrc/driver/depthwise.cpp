#include "driver/depthwise.h"

#include "driver/blocking.h"
#include "driver/depthwise_task.h"

namespace fastgemm {

DepthwiseFilter::DepthwiseFilter(const Kernel& kernel, Type type, const Byte* filters,
                                 const FilterShape& shape, bool grouped,
                                 const PerIndex<std::int32_t>& zero_point)
    : sums(shape.outputs) {
  const bool real = type == Type::kFloat32;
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
