#include "driver/plan.h"

namespace fastgemm {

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

}  // namespace fastgemm
