#include "driver/wide_stage.h"

#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>

#include "driver/shapes.h"

namespace fastgemm {
namespace {

using Wide = std::int64_t;

// Any rounded value this far out saturates every scaled integer result.
constexpr Wide kFar = Wide{1} << 20;

template <class T>
void put(Byte* out, Index j, T value) {
  std::memcpy(out + j * sizeof value, &value, sizeof value);
}

template <class T>
T dequantized(const RealParameters<T>& real, T sum, T row_scale, Index column) {
  const T x = sum * (row_scale * real.scale[column]) + real.offset[column];
  const T raised = x < real.low ? real.low : x;
  return real.high < raised ? real.high : raised;
}

// (x * m + add) >> 31, without 128-bit integers.
Wide high_product(Wide x, Wide m, Wide add) {
  return (x >> 31) * m + (((x & INT32_MAX) * m + add) >> 31);
}

Wide rounded(const Plan& plan, Wide x, Index column) {
  if (plan.scaling == Scaling::kFloat) {
    const float scaled =
        (static_cast<float>(x) + plan.singles.offset[column]) * plan.singles.scale[column];
    return std::lrint(std::clamp<float>(scaled, -kFar, kFar));
  }
  const Wide m = plan.exact.multiplier[column];
  const int e = plan.exact.shift[column];
  if (e >= 0) return high_product(e > 0 ? std::clamp(x, -kFar, kFar) << e : x, m, Wide{1} << 30);
  const Wide half = Wide{1} << (-e - 1);
  if (plan.scaling == Scaling::kSingle) return ((high_product(x, m, 0) >> (-e - 1)) + 1) >> 1;
  const Wide high = high_product(x, m, Wide{1} << 30);
  return (high + half - (high < 0 ? 1 : 0)) >> -e;
}

}  // namespace

void finish_wide_row(const Plan& plan, const Byte* sums, Type type, Index row, float row_scale,
                     Index column, Index count, Byte* out) {
  for (Index j = 0; j < count; ++j) {
    const Index c = column + j;
    const Wide sum = type == Type::kInt32 ? reinterpret_cast<const std::int32_t*>(sums)[j]
                                          : reinterpret_cast<const Wide*>(sums)[j];
    Wide x = 0;
    if (__builtin_add_overflow(sum, Wide{plan.bias[c]}, &x))
      throw std::overflow_error("the sum " + std::to_string(sum) +
                                " and its bias do not fit int64");
    if (plan.result == Type::kFloat64) {
      put(out, j,
          dequantized(plan.doubles, static_cast<double>(x), plan.doubles.row_scale[row], c));
    } else if (plan.result == Type::kFloat32) {
      put(out, j, dequantized(plan.singles, static_cast<float>(x), row_scale, c));
    } else if (plan.scaling != Scaling::kNone) {
      const Wide q = std::clamp(std::clamp(rounded(plan, x, c), -kFar, kFar) + plan.zero_point,
                                plan.low, plan.high);
      if (plan.result == Type::kInt16)
        put(out, j, static_cast<std::int16_t>(q));
      else
        put(out, j, static_cast<Byte>(q));
    } else {
      if (plan.needs.clamp) x = std::clamp(x, plan.low, plan.high);
      if (plan.result == Type::kInt64)
        put(out, j, x);
      else if (x == static_cast<std::int32_t>(x))
        put(out, j, static_cast<std::int32_t>(x));
      else
        throw std::overflow_error("the sum " + std::to_string(x) +
                                  " does not fit int32; pass GemmParams(out_dtype=np.int64)");
    }
  }
}

}  // namespace fastgemm
