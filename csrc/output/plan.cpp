// Brings multipliers into the form that the stages need, and finds which steps a stage may skip.
#include "output/plan.h"

#include <cmath>
#include <stdexcept>

namespace fastgemm {

static Index common_length(std::initializer_list<Index> lengths) {
  const Index longest = std::max(lengths);
  for (const Index length : lengths) {
    if (length >= 0 && length != longest)
      throw std::invalid_argument("the params differ in length");
  }
  return longest;
}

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

void Plan::complete(std::vector<std::int32_t> multipliers, std::vector<std::int32_t> shifts) {
  const auto count = static_cast<Index>(multipliers.size());
  common_length({count, static_cast<Index>(shifts.size())});
  stage.least_shift = 0;
  stage.greatest_shift = -31;
  for (Index i = 0; i < count; ++i) {
    std::int32_t &m = multipliers[i], &e = shifts[i];
    if (m == 0) e = -31;
    // With a multiplier of 2**30 or more, a left shift that saturates means a result that does.
    // Double rounding would change if bits moved across its first rounding.
    for (; m != 0 && m < 1 << 30 && (e > 0 || stage.scaling == Scaling::kSingle); --e) m *= 2;
    e = std::min(e, 18);  // from here on, any sum but 0 saturates every type of result
    stage.greatest_shift = std::max(stage.greatest_shift, e);
    if (m != 0) stage.least_shift = std::min(stage.least_shift, e);
  }
  exact = {PerIndex(multipliers), PerIndex(shifts)};
  for (Index i = 0; i < count; ++i) {
    if (shifts[i] < -31) multipliers[i] = 0;  // every int32 rounds to 0
    shifts[i] = std::max(shifts[i], -31);
  }
  narrow = {PerIndex(std::move(multipliers)), PerIndex(std::move(shifts))};

  rows = common_length({a_zero_point.length(), f32.row_scale.length(), f64.row_scale.length()});
  columns =
      common_length({b_zero_point.length(), bias.length(), exact.shift.length(), f32.scale.length(),
                     f32.offset.length(), f64.scale.length(), f64.offset.length()});
  largest_bias = std::max(-static_cast<float>(bias.least()), static_cast<float>(bias.greatest()));
  largest_scale = f32.scale.greatest();
  stage.has_offset = f32.offset.nonzero();
  // From this power of two on, a multiplier takes the limits of int32 past those of the result.
  const int least = 8 * static_cast<int>(size_of(stage.result)) - 30;
  if (stage.scaling == Scaling::kFloat)
    saturates_in_int32 = !stage.has_offset && f32.scale.least() >= std::ldexp(1.0F, least);
  if (stage.scaling == Scaling::kSingle || stage.scaling == Scaling::kDouble)
    saturates_in_int32 = narrow.multiplier.least() >= 1 << 30 && narrow.shift.least() > least;
}

}  // namespace fastgemm
