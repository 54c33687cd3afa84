// Conversions between element sizes. They are plain loops, which the compiler vectorizes for each
// instruction set.
#pragma once

#include "kernels/vec/types.h"

#define FASTGEMM_VECTORIZE _Pragma("omp simd")

namespace fastgemm {
namespace {

// Difference must hold q - zero_point exactly.
template <class T, class Difference>
void dequantize_from(const QuantizeJob& shared) {
  const QuantizeJob job = shared;  // a local that the stores cannot alias
  const auto run = [&](auto scale, auto zero_point) __attribute__((always_inline)) {
    FASTGEMM_VECTORIZE
    for (Index i = 0; i < job.count; ++i) {
      const Difference x = Difference(load<T>(job.x + i * sizeof(T))) - zero_point(i);
      store(job.out + i * 4, static_cast<float>(x) * scale(i));
    }
  };
  if (!job.varies) {
    return run([scale = *job.scales](Index) { return scale; },
               [zero = *job.zero_points](Index) { return zero; });
  }
  run([&](Index i) { return job.scales[i]; }, [&](Index i) { return job.zero_points[i]; });
}

inline void dequantize(const QuantizeJob& job, Type source) {
  if (source == Type::kUint8) return dequantize_from<std::uint8_t, int>(job);
  if (source == Type::kInt8) return dequantize_from<std::int8_t, int>(job);
  if (source == Type::kInt16) return dequantize_from<std::int16_t, int>(job);
  dequantize_from<std::int32_t, double>(job);
}

template <class Sum, bool Saturates>
bool add_bias_to(const BiasJob& shared) {
  const BiasJob job = shared;  // a local that the stores cannot alias
  const auto run = [&](auto bias) __attribute__((always_inline)) {
    Sum lost = 0;
    for (Index row = 0; row < job.rows; ++row) {
      const auto* sums = reinterpret_cast<const Sum*>(job.sums + row * job.sums_stride);
      std::int32_t* totals = job.totals + row * job.columns;
      _Pragma("omp simd reduction(| : lost)") for (Index j = 0; j < job.columns; ++j) {
        const auto x = static_cast<std::int32_t>(sums[j]), total = x + bias(j);
        const std::int32_t wrapped = ((total ^ x) & (total ^ bias(j))) >> 31;
        totals[j] = Saturates && wrapped != 0 ? (x >> 31) ^ INT32_MAX : total;
        lost |= (sums[j] ^ x) | (Saturates ? 0 : wrapped);
      }
    }
    return lost == 0;
  };
  if (job.bias.step == 0) return run([bias = *job.bias.data](Index) { return bias; });
  return run([&](Index j) { return job.bias.data[j]; });
}

inline bool add_bias(const BiasJob& job) {
  if (job.type == Type::kInt32)
    return (job.saturates ? add_bias_to<std::int32_t, true>
                          : add_bias_to<std::int32_t, false>)(job);
  return (job.saturates ? add_bias_to<std::int64_t, true> : add_bias_to<std::int64_t, false>)(job);
}

inline void widen(const WidenJob& shared) {
  const WidenJob job = shared;  // a local that the stores cannot alias
  // In pieces this long, even one value for all lies side by side.
  for (Index column = 0; column < job.columns; column += kMaxPanelColumns) {
    const Index count = at_most(job.columns - column, kMaxPanelColumns);
    const double *scale = job.scale.data + column * job.scale.step,
                 *offset = job.offset.data + column * job.offset.step;
    for (Index row = 0; row < job.rows; ++row) {
      const auto* sums = reinterpret_cast<const std::int32_t*>(job.sums + row * job.sums_stride);
      Byte* out = job.out + row * job.out_stride + column * 8;
      if (job.result == Type::kInt64) {
        FASTGEMM_VECTORIZE
        for (Index j = 0; j < count; ++j)
          store(out + j * 8, at_least(at_most<std::int64_t>(sums[column + j], job.high), job.low));
        continue;
      }
      const double row_scale = job.row_scale.data[row * job.row_scale.step];
      FASTGEMM_VECTORIZE
      for (Index j = 0; j < count; ++j) {
        const double x = sums[column + j] * (row_scale * scale[j]) + offset[j];
        store(out + j * 8, at_most(at_least(x, job.real_low), job.real_high));
      }
    }
  }
}

}  // namespace
}  // namespace fastgemm
