#include "driver/plan.h"

#include <cmath>

namespace fastgemm {

std::pair<std::int32_t, std::int32_t> quantize_multiplier(double real) {
  int shift = 0;
  std::int64_t multiplier = std::llround(std::frexp(real, &shift) * 0x1p31);
  if (multiplier > INT32_MAX) {
    multiplier /= 2;
    ++shift;
  }
  if (shift < -31) return {0, 0};
  if (shift > 30) return {INT32_MAX, 30};
  return {static_cast<std::int32_t>(multiplier), shift};
}

void Plan::set_fixed_point(std::vector<std::int32_t> multipliers,
                           std::vector<std::int32_t> shifts) {
  // From here on any sum but 0 saturates every result type.
  constexpr int kSaturatingShift = 18;
  for (std::size_t i = 0; i < multipliers.size(); ++i) {
    std::int32_t& m = multipliers[i];
    std::int32_t& e = shifts[i];
    if (m == 0) e = -31;
    // With a full multiplier, a left shift that saturates means a result that does. Double
    // rounding would change if bits moved across its first rounding.
    for (; m != 0 && m < 1 << 30 && (e > 0 || scaling == Scaling::kSingle); --e) m *= 2;
    e = std::min(e, kSaturatingShift);
    needs.shift_left |= e >= -1;
    if (m != 0 && e < needs.least_shift) needs.least_shift = static_cast<std::int8_t>(e);
  }
  exact = {PerIndex<std::int32_t>(multipliers), PerIndex<std::int32_t>(shifts)};
  for (std::size_t i = 0; i < multipliers.size(); ++i) {
    if (shifts[i] >= -31) continue;
    multipliers[i] = 0;  // every int32 rounds to 0
    shifts[i] = -31;
  }
  narrow = {PerIndex<std::int32_t>(multipliers), PerIndex<std::int32_t>(shifts)};
}

void Plan::find_shortcuts() {
  largest_bias = bias.largest();
  largest_scale = singles.scale.largest();
  needs.offset = singles.offset.nonzero();
  // From this power of two on, a multiplier takes the limits of int32 past those of the result.
  const int least = 8 * static_cast<int>(size_of(result)) - 30;
  if (scaling == Scaling::kFloat)
    saturates_in_int32 = !needs.offset && singles.scale.least() >= std::ldexp(1.0F, least);
  if (scaling == Scaling::kSingle || scaling == Scaling::kDouble)
    saturates_in_int32 = narrow.multiplier.least() >= 1 << 30 && narrow.shift.least() > least;
  look_for_scale();
}

// Both roundings rise in steps, so they agree everywhere if each step comes at the same sum.
void Plan::look_for_scale() {
  const std::int64_t m = narrow.multiplier[0];
  const int e = narrow.shift[0];
  // Within these shifts, float32 holds the sums at the steps, and no product passes int32.
  if (scaling != Scaling::kSingle || size_of(result) != 1 || narrow.multiplier.varies() ||
      e < -15 || e > -1)
    return;
  const double real = std::ldexp(static_cast<double>(m), e - 31);
  const auto suffices = [&](double scale) {
    for (std::int64_t r = low + 1 - zero_point; r <= high - zero_point; ++r) {
      const std::int64_t needed = (2 * r - 1) * (std::int64_t{1} << (30 - e));
      const std::int64_t least = needed / m + (needed % m > 0 ? 1 : 0);
      const auto first = static_cast<double>(least);
      const double step = static_cast<double>(r) - 0.5;
      if (first * scale < step || (first - 1) * scale >= step) return false;
    }
    return true;
  };
  const auto nearest = static_cast<float>(real);
  for (const float scale : {nearest, std::nextafter(nearest, real < nearest ? 0.0F : 1.0F)}) {
    if (!suffices(scale)) continue;
    singles.scale = PerIndex<float>(std::vector<float>{scale});
    needs.scale_suffices = true;
    return;
  }
}

}  // namespace fastgemm
