// The contract of the output stage, which turns sums into results. docs/arithmetic.md has the
// formulas.
#pragma once

#include "base/types.h"

namespace fastgemm {

// No kernel has a panel, or an output stage, of more columns.
constexpr Index kMaxPanelColumns = 64;

enum class Scaling : std::uint8_t { kNone, kDequantize, kSingle, kDouble, kFloat };

// What a kernel must know to choose the shortest stage that gives the right bits.
struct StageKind {
  Scaling scaling;
  Type result;
  bool clamps, has_offset;
  int least_shift, greatest_shift;  // of the multipliers that are not 0
  float largest;                    // bounds the magnitude of a sum times its scale
};

// One value for each column or row, or with a step of 0 one value, repeated kMaxPanelColumns times.
template <class T>
struct Strip {
  const T* data;
  Index step;
};

// Reads sums and column parameters in whole vectors, and writes only the results.
struct StageJob {
  const Byte* sums;
  Index sums_stride, rows, columns;
  Byte* out;
  Index out_stride;
  Strip<std::int32_t> multiplier;  // for kSingle, 0 or at least 2**30
  Strip<std::int32_t> shift;       // from -31 to 18
  Strip<float> scale;
  Strip<float> offset;  // added before the scale for kFloat, and after it for kDequantize
  Strip<float> row_scale;
  std::int32_t zero_point, low, high;
  float f32_low, f32_high;
};
using Stage = void (*)(const StageJob&);

// The formula of kDequantize, for numbers or vectors. Each operation is rounded on its own.
template <class T, class RowScale>
FASTGEMM_INLINE T dequantized(T sum, RowScale row_scale, T scale, T offset) {
  return sum * (row_scale * scale) + offset;
}

}  // namespace fastgemm
