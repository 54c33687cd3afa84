// Lays the filters out as kernels/api/depthwise.h describes.
#include "ops/depthwise/filter.h"

namespace fastgemm {

bool DepthwiseFilter::suits(const Kernel& kernel, Type type, const FilterShape& shape) {
  const Index outputs = shape.outputs_per_group(), lanes = kernel.vector_bytes / 4;
  if (outputs == 0 || shape.depth() == 0 || shape.depth() > kSpanDepth) return false;
  // With more outputs to a group, tiles have enough columns and are faster.
  if (shape.channels == 1) return outputs < (shape.groups == 1 ? lanes : 4 * lanes);
  return shape.groups > 1 && outputs <= kernel.engine(type).depthwise.most_group_outputs &&
         shape.channels * size_of(type) <= kernel.vector_bytes;
}

DepthwiseFilter::DepthwiseFilter(const Kernel& kernel, Type type, const Byte* filters,
                                 const FilterShape& shape, const PerIndex<std::int32_t>& zero_point)
    : kernel(kernel),
      loops(kernel.engine(type).depthwise),
      shape(shape),
      repeats(shape.channels == 1 ? shape.outputs_per_group() : 1),
      interleave(shape.channels == 1 ? loops.interleave : 1),
      line_count(ceil_div(shape.height, interleave)),
      sums(shape.outputs) {
  const bool integers = kernel.engine(type).integer_sums;
  const Index element = size_of(type), depth = shape.depth(),
              group_bytes = shape.channels * element;
  const auto weight = [&](Index output, Index k) {
    const Byte value = filters[output * depth + k];
    return (type == Type::kInt8 ? int{static_cast<std::int8_t>(value)} : int{value}) -
           zero_point[output];
  };
  int lowest = 0, highest = 0;
  for (Index c = 0; integers && c < shape.outputs; ++c) {
    for (Index k = 0; k < depth; ++k) {
      sums[c] += weight(c, k);
      lowest = std::min(lowest, weight(c, k));
      highest = std::max(highest, weight(c, k));
    }
  }
  layers = std::max({Index{1}, ceil_div(highest, 127), ceil_div(-lowest, -loops.lowest_weight)});

  // Each vector takes outputs until its lanes are full or their inputs no longer fit one vector.
  // Inputs that start or end inside a word meet zero weights in the rest of it.
  const auto input_of = [&](Index output) {
    return output / shape.outputs_per_group() * group_bytes;
  };
  for (Index c = 0; shape.channels > 1 && c < shape.outputs; ++c) {
    if (c == 0 || (c - vectors.back().first_output) * 4 == kernel.vector_bytes ||
        input_of(c) + group_bytes > vectors.back().input_offset + kernel.vector_bytes)
      vectors.push_back({c, input_of(c)});
    const Index offset = input_of(c) - vectors.back().input_offset;
    lanes.push_back(static_cast<std::int32_t>(offset / 4));
    words = std::max(words, ceil_div(offset % 4 + group_bytes, 4));
  }
  lanes.resize(lanes.size() + kMaxVectorBytes / 4);

  const Index unit = has_groups() ? 4 : interleave * element;
  const Index word_bytes = has_groups() ? kernel.vector_bytes : shape.outputs * unit;
  const Index line_bytes = shape.width * words * word_bytes, layer_bytes = line_count * line_bytes;
  const Index bytes =
      std::max<Index>(static_cast<Index>(vectors.size()), 1) * layers * layer_bytes +
      4 * kMaxVectorBytes;
  weights = allocate(bytes);
  std::memset(weights.get(), 0, bytes);
  for (Index c = 0, v = 0; c < shape.outputs; ++c) {
    if (v + 1 < static_cast<Index>(vectors.size()) && vectors[v + 1].first_output == c) ++v;
    const GroupVector vector = has_groups() ? vectors[v] : GroupVector{0, input_of(c)};
    Byte* first = weights.get() + v * layers * layer_bytes + (c - vector.first_output) * unit;
    const Index skipped = (input_of(c) - vector.input_offset) % 4;
    for (Index y = 0, k = 0; y < shape.height; ++y) {
      Byte* line = first + y / interleave * line_bytes + y % interleave;
      for (Index x = 0; x < shape.width; ++x) {
        for (Index at = skipped; at < skipped + group_bytes; at += element, ++k) {
          Byte* target = line + (x * words + at / 4) * word_bytes + at % 4;
          if (!integers) std::memcpy(target, filters + (c * depth + k) * element, element);
          for (int rest = integers ? weight(c, k) : 0; rest != 0; target += layer_bytes) {
            const int part = std::clamp(rest, loops.lowest_weight, 127);
            *target = static_cast<Byte>(part);
            rest -= part;
          }
        }
      }
    }
  }
}

}  // namespace fastgemm
