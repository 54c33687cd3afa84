// Scales are bfloat16, which has float32's range in half the room. Codes are chosen after the scale
// has been rounded, so its few digits cost no accuracy.
#include "ops/quantize/groups.h"

#include <atomic>
#include <cmath>

namespace fastgemm {
namespace {

template <class To, class From>
To bits_as(From x) {
  To y;
  std::memcpy(&y, &x, sizeof y);
  return y;
}

// The nearest integer within the limits, ties to even, for floats or vectors of them.
template <class T>
T nearest_between(T x, float low, float high) {
  const T raised = x > low ? x : low + T{};
  return ((raised < high ? raised : high + T{}) + 0x1.8p23F) - 0x1.8p23F;
}

// The largest magnitude in the group, with a minus sign only if no positive weight has it.
float peak_of(const float* w, Index count) {
  std::int32_t above = 0;
  std::uint32_t below = 0;
  for (Index i = 0; i < count; ++i) {
    above = std::max(above, bits_as<std::int32_t>(w[i]));
    below = std::max(below, bits_as<std::uint32_t>(w[i]));
  }
  const bool negative = below >> 31 != 0 && static_cast<std::int32_t>(below & INT32_MAX) > above;
  return negative ? bits_as<float>(below) : bits_as<float>(above);
}

// Tries eight sets of codes, in which the peak stands at -7, -7.25 ... -8.75. Codes q have their
// least squared error at a scale of sum(w q) / sum(q q), and that error falls as
// sum(w q)**2 / sum(q q) rises. Each trial has its own lane, so the order of its sums is fixed.
float search_scale(const float* w, Index count, float peak) {
  using Trials = float __attribute__((vector_size(16)));
  const Trials places[] = {{-7, -7.25, -7.5, -7.75}, {-8, -8.25, -8.5, -8.75}};
  Trials products[2] = {}, squares[2] = {};
  for (Index i = 0; i < count; ++i) {
    const float x = w[i] / peak;
    for (int t = 0; t < 2; ++t) {
      const Trials q = nearest_between(x * places[t], -8, 7);
      products[t] += x * q;
      squares[t] += q * q;
    }
  }
  float best_gain = 0, best_scale = 0;
  for (int t = 0; t < 8; ++t) {
    const float product = products[t / 4][t % 4], scale = product / squares[t / 4][t % 4];
    if (product * scale <= best_gain) continue;
    best_gain = product * scale;
    best_scale = scale;
  }
  return best_scale * peak;
}

}  // namespace

bool quantize_groups(const Matrix& weights, Index rows, Index depth, Index group, int bits,
                     const Matrix& codes, const Matrix& scales, const Team& team) {
  const float lowest = bits == 8 ? -127 : -8, highest = bits == 8 ? 127 : 7;
  const int zero = bits == 8 ? 0 : 8;
  const float limit =
      0x1.fep127F / (bits == 8 ? 128 : 8);  // so that every code dequantizes finitely
  std::atomic<bool> finite{true};
  const Index height = ceil_div(1 << 14, depth + 1);
  for_each_block(team, rows, height, 1, 1, [&](Range some, Range, Worker& worker) {
    for (Index row = some.begin; row < some.end; ++row) {
      for (Index k = 0; k < depth; k += group) {
        const auto* w = reinterpret_cast<const float*>(weights.at(row, k));
        const Index count = std::min(group, depth - k);
        const float peak = peak_of(w, count);
        if (!std::isfinite(peak)) return finite.store(false);
        const float ideal =
            bits == 8 || peak == 0 ? std::abs(peak) / 127 : search_scale(w, count, peak);
        const auto word = bits_as<std::uint32_t>(std::clamp(ideal, -limit, limit));
        const auto rounded = static_cast<std::uint16_t>((word + 0x7FFF + (word >> 16 & 1)) >> 16);
        std::memcpy(scales.at(row, k / group), &rounded, 2);
        const auto scale = bits_as<float>(std::uint32_t{rounded} << 16);
        const float divisor = scale != 0 ? scale : 1;
        Byte* target = codes.at(row, k);
        for (Index i = 0; i < count; ++i)
          target[i] = static_cast<Byte>(
              static_cast<int>(nearest_between(w[i] / divisor, lowest, highest)) + zero);
      }
      worker.did(64 * depth);
    }
  });
  return finite;
}

}  // namespace fastgemm
