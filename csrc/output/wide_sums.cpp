// The formulas of docs/arithmetic.md, one sum at a time.
#include "output/wide_sums.h"

#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>

namespace fastgemm {
namespace {

using Wide = std::int64_t;

// Any rounded value this far out saturates every scaled integer result.
constexpr Wide kFar = Wide{1} << 20;

template <class T>
void put(Byte* out, T value) {
  std::memcpy(out, &value, sizeof value);
}

// Lets NaN through.
template <class T>
T clamped(T x, T low, T high) {
  return std::min(std::max(x, low), high);
}

template <class T>
T float_result(const FloatParameters<T>& p, Wide sum, T row_scale, Index column) {
  return clamped(dequantized(static_cast<T>(sum), row_scale, p.scale[column], p.offset[column]),
                 p.low, p.high);
}

// (x * m + add) >> 31, without 128-bit integers.
Wide high_product(Wide x, Wide m, Wide add) {
  return (x >> 31) * m + (((x & INT32_MAX) * m + add) >> 31);
}

Wide rounded(const Plan& plan, Wide x, Index column) {
  if (plan.stage.scaling == Scaling::kFloat) {
    const float scaled = (static_cast<float>(x) + plan.f32.offset[column]) * plan.f32.scale[column];
    return std::lrint(std::clamp<float>(scaled, -kFar, kFar));
  }
  const Wide m = plan.exact.multiplier[column];
  const int e = plan.exact.shift[column];
  if (e >= 0) return high_product(e > 0 ? std::clamp(x, -kFar, kFar) << e : x, m, Wide{1} << 30);
  const Wide half = Wide{1} << (-e - 1);
  if (plan.stage.scaling == Scaling::kSingle) return ((high_product(x, m, 0) >> (-e - 1)) + 1) >> 1;
  const Wide high = high_product(x, m, Wide{1} << 30);
  return (high + half - (high < 0 ? 1 : 0)) >> -e;
}

}  // namespace

void widen(const Plan& plan, Range rows, Range columns, const Matrix& sums, const Matrix& target,
           const PerIndex<std::int32_t>& bias) {
  const double low = plan.f64.low, high = plan.f64.high;
  // In pieces this long even one value for all lies side by side, and so the loops vectorize.
  for_each_piece({0, columns.size()}, kMaxPanelColumns, [&](Range some) {
    const Index first = columns.begin + some.begin, count = some.size();
    const std::int32_t* added = bias.from(first).data;
    const double *scale = plan.f64.scale.from(first).data,
                 *offset = plan.f64.offset.from(first).data;
    for (Index i = 0; i < rows.size(); ++i) {
      const auto* __restrict x = reinterpret_cast<const std::int32_t*>(sums.at(i, 0)) + some.begin;
      Byte* __restrict out = target.at(i, some.begin);
      const double row_scale = plan.f64.row_scale[rows.begin + i];
      if (plan.stage.result == Type::kFloat64) {
        for (Index j = 0; j < count; ++j)
          put(out + 8 * j, clamped(dequantized(static_cast<double>(x[j]) + added[j], row_scale,
                                               scale[j], offset[j]),
                                   low, high));
      } else if (plan.stage.clamps) {
        for (Index j = 0; j < count; ++j)
          put(out + 8 * j, clamped(Wide{x[j]} + added[j], plan.low, plan.high));
      } else {
        for (Index j = 0; j < count; ++j) put(out + 8 * j, Wide{x[j]} + added[j]);
      }
    }
  });
}

void finish_wide_column(const Plan& plan, Range rows, Index column, Strip<float> row_scales,
                        Type type, const Matrix& sums, const Matrix& target) {
  const Type result = plan.stage.result;
  for (Index i = 0; i < rows.size(); ++i) {
    const Wide sum = type == Type::kInt32 ? *reinterpret_cast<const std::int32_t*>(sums.at(i, 0))
                                          : *reinterpret_cast<const Wide*>(sums.at(i, 0));
    Byte* out = target.at(i, 0);
    Wide x = 0;
    if (__builtin_add_overflow(sum, Wide{plan.bias[column]}, &x))
      throw std::overflow_error("the sum " + std::to_string(sum) +
                                " and its bias do not fit int64");
    if (plan.stage.scaling == Scaling::kDequantize) {
      if (result == Type::kFloat64)
        put(out, float_result(plan.f64, x, plan.f64.row_scale[rows.begin + i], column));
      else
        put(out, float_result(plan.f32, x, row_scales.data[i * row_scales.step], column));
      continue;
    }
    if (plan.stage.scaling != Scaling::kNone)
      x = std::clamp(rounded(plan, x, column), -kFar, kFar) + plan.zero_point;
    x = std::clamp(x, plan.low, plan.high);
    if (result == Type::kInt32 && x != static_cast<std::int32_t>(x))
      throw std::overflow_error("the sum " + std::to_string(x) +
                                " does not fit int32; pass GemmParams(out_dtype=np.int64)");
    switch (size_of(result)) {
      case 1: put(out, static_cast<Byte>(x)); break;
      case 2: put(out, static_cast<std::int16_t>(x)); break;
      case 4: put(out, static_cast<std::int32_t>(x)); break;
      default: put(out, x);
    }
  }
}

}  // namespace fastgemm
