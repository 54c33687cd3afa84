// The first half of an output stage. A Requantizer scales one vector of sums. set() loads the
// parameters of its columns, which then stay in registers for all the rows.
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

template <class Vector, class T>
FASTGEMM_INLINE Vector load_strip(const Strip<T>& strip, Index column) {
  return load<Vector>(strip.data + column * strip.step);
}

// What a Requantizer with integer results leaves for the Writer, which does it on narrower lanes.
enum class Pending : std::uint8_t {
  kNothing,
  kZeroPoint,
  kHalving,   // the upper half of each lane is twice the result, without its zero point
  kRounding,  // each lane is a float32, without its zero point
};

template <class Vector>
struct Unscaled {
  void set(const StageJob& /*job*/, Index /*column*/) {}
  Vector operator()(Ints sums, float /*row_scale*/) const { return Vector(sums); }
};

struct Dequantize {
  Floats scale, offset;

  void set(const StageJob& job, Index column) {
    scale = load_strip<Floats>(job.scale, column);
    offset = load_strip<Floats>(job.offset, column);
  }
  Floats operator()(Ints sums, float row_scale) const {
    return dequantized(to_floats(sums), row_scale, scale, offset);
  }
};

struct FloatRounding {
  static constexpr Pending kPending = Pending::kNothing;
  Dequantize f32;
  Ints zero_point;

  void set(const StageJob& job, Index column) {
    f32.set(job, column);
    zero_point = splat<Ints>(job.zero_point);
  }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    const Floats x = to_floats(sums);
    return round_to_int((x + f32.offset) * f32.scale, zero_point);
  }
};

// The same for 8-bit results with no offset, if nothing can pass kRoundSmallLimit.
struct SmallFloatRounding {
  static constexpr Pending kPending = Pending::kRounding;
  Floats scale;

  void set(const StageJob& job, Index column) { scale = load_strip<Floats>(job.scale, column); }
  Ints operator()(Ints sums, float /*row_scale*/) const { return Ints(to_floats(sums) * scale); }
};

// Flooring the product and then rounding once gives the same bits as rounding the whole product,
// provided that the rounding shift is at least 1.
template <bool ShiftLeft>
struct SingleRounding {
  static constexpr Pending kPending = Pending::kZeroPoint;
  Ints multiplier, left;
  RoundingShift round;

  void set(const StageJob& job, Index column) {
    multiplier = load_strip<Ints>(job.multiplier, column);
    const Ints shift = load_strip<Ints>(job.shift, column) + (kHighProductShift - 31);
    const Ints right = at_least(-shift, splat<Ints>(1));
    round = RoundingShift::by(right);
    left = shift + right;
  }
  Ints operator()(Ints x, float /*row_scale*/) const {
    return round(high_product(ShiftLeft ? shift_left_saturating(x, left) : x, multiplier));
  }
};

// The same in fewer steps, for 8-bit results and the multipliers that suits() accepts.
#if defined(FASTGEMM_HAS_ROUNDING_NARROW)
// Shifting the sum left first puts twice the result in the upper half of each lane. The narrowing
// instruction then halves and rounds it.
struct UsualSingleRounding {
  static constexpr Pending kPending = Pending::kHalving;
  static constexpr int kLeastShift = -17;
  Ints multiplier, left;

  static bool suits(const StageKind& kind) { return kind.least_shift >= kLeastShift; }
  void set(const StageJob& job, Index column) {
    multiplier = load_strip<Ints>(job.multiplier, column);
    left = load_strip<Ints>(job.shift, column) - kLeastShift;
  }
  Ints operator()(Ints x, float /*row_scale*/) const {
    return high_product(shift_left_saturating(x, left), multiplier);
  }
};
#elif defined(FASTGEMM_HAS_ROUNDING_DOWN)
// Exact, though in float32. The multiplier is split into a multiple of g = 2**(shift - 6) and a
// rest of 24 bits. Where the result does not saturate, x is within 2**24 and the inner sum within
// 8, so float32 holds every multiple of g near that, and rounding down passes none of them.
struct UsualSingleRounding {
  static constexpr Pending kPending = Pending::kZeroPoint;
  Floats coarse, fine;

  static bool suits(const StageKind& kind) {
    return kind.least_shift >= -15 && kind.greatest_shift < -1;
  }
  void set(const StageJob& job, Index column) {
    const auto multiplier = load_strip<Ints>(job.multiplier, column);
    const auto unit = Floats((load_strip<Ints>(job.shift, column) + (127 - 31)) << 23);
    const Ints rest = multiplier << 7 >> 7;
    coarse = to_floats(Ints(Unsigneds(multiplier - rest) >> 1)) * (unit + unit);
    fine = to_floats(rest) * unit;
  }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    const Floats x = to_floats(sums);
    return floor_to_int(
        multiply_add_down(multiply_add_down(splat<Floats>(0.5F), x, fine), x, coarse));
  }
};
#else
struct UsualSingleRounding : SingleRounding<false> {
  static bool suits(const StageKind& kind) { return kind.greatest_shift < -1; }
};
#endif

template <bool ShiftLeft>
struct DoubleRounding {
  static constexpr Pending kPending = Pending::kZeroPoint;
  Ints multiplier, left, right, fraction;

  void set(const StageJob& job, Index column) {
    multiplier = load_strip<Ints>(job.multiplier, column);
    const Ints shift = load_strip<Ints>(job.shift, column);
    left = at_least(shift, Ints{});
    right = left - shift;
    fraction = (splat<Ints>(1) << right) - 1;
  }
  Ints operator()(Ints x, float /*row_scale*/) const {
    const Ints high =
        rounded_high_product(ShiftLeft ? shift_left_saturating(x, left) : x, multiplier);
    // Adds 1 (a true comparison is -1) if the fraction is at least a half, or for a negative value
    // more than a half. So ties go away from zero.
    return (high >> right) - ((high & fraction) + (high >> 31) > (fraction >> 1));
  }
};

}  // namespace
}  // namespace fastgemm
