// The first half of an output stage. A Step scales one vector of sums, with its columns' parameters
// in registers.
#pragma once

#include "kernels/vec/types.h"

namespace fastgemm {
namespace {

template <class Vector, class T>
FASTGEMM_INLINE Vector load_strip(const Strip<T>& strip, Index column) {
  return load<Vector>(strip.data + column * strip.step);
}

// What a Step with integer results leaves for the Writer to do. Rounding comes with the zero point.
enum class Left : std::uint8_t { kNothing, kZeroPoint, kRoundingHalves, kRoundingFloats };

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
    return __builtin_convertvector(sums, Floats) * (row_scale * scale) + offset;
  }
};

struct FloatRounding {
  static constexpr Left kLeft = Left::kNothing;
  Dequantize real;
  Ints zero_point;

  void set(const StageJob& job, Index column) {
    real.set(job, column);
    zero_point = splat<Ints>(job.zero_point);
  }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    const Floats x = __builtin_convertvector(sums, Floats);
    return round_to_int((x + real.offset) * real.scale, zero_point);
  }
};

// The same for 8-bit results with no offset, if nothing can pass kRoundSmallLimit.
struct SmallFloatRounding {
  static constexpr Left kLeft = Left::kRoundingFloats;
  Floats scale;

  void set(const StageJob& job, Index column) { scale = load_strip<Floats>(job.scale, column); }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    return Ints(__builtin_convertvector(sums, Floats) * scale);
  }
};

// Flooring the product and then rounding once gives the same bits as rounding the whole product,
// provided that the rounding shift is at least 1.
template <bool ShiftLeft>
struct SingleRounding {
  static constexpr Left kLeft = Left::kZeroPoint;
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
// Shifting the sum first puts twice the result in the upper half of each lane, and narrowing
// rounds.
struct UsualSingleRounding {
  static constexpr Left kLeft = Left::kRoundingHalves;
  static constexpr int kLeastShift = -17;
  Ints multiplier, left;

  static bool suits(StageNeeds needs) { return needs.least_shift >= kLeastShift; }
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
  static constexpr Left kLeft = Left::kZeroPoint;
  Floats coarse, fine;

  static bool suits(StageNeeds needs) { return needs.least_shift >= -15 && !needs.shift_left; }
  void set(const StageJob& job, Index column) {
    const auto multiplier = load_strip<Ints>(job.multiplier, column);
    const auto unit = Floats((load_strip<Ints>(job.shift, column) + (127 - 31)) << 23);
    const Ints rest = multiplier << 7 >> 7;
    coarse = __builtin_convertvector(Unsigneds(multiplier - rest), Floats) * unit;
    fine = __builtin_convertvector(rest, Floats) * unit;
  }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    const Floats x = __builtin_convertvector(sums, Floats);
    return floor_to_int(
        multiply_add_down(multiply_add_down(splat<Floats>(0.5F), x, fine), x, coarse));
  }
};

// For StageNeeds::scale_suffices.
struct ScaledSingleRounding {
  static constexpr Left kLeft = Left::kNothing;
  Floats scale, half;

  void set(const StageJob& job, Index column) {
    scale = load_strip<Floats>(job.scale, column);
    half = splat<Floats>(static_cast<float>(job.zero_point) + 0.5F);
  }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    return floor_to_int(multiply_add_down(half, __builtin_convertvector(sums, Floats), scale));
  }
};
#else
struct UsualSingleRounding : SingleRounding<false> {
  static bool suits(StageNeeds needs) { return !needs.shift_left; }
};
#endif

template <bool ShiftLeft>
struct DoubleRounding {
  static constexpr Left kLeft = Left::kZeroPoint;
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
    // A true comparison is -1. Negative ties stay on the floor, which is away from zero.
    return (high >> right) - ((high & fraction) + (high >> 31) > (fraction >> 1));
  }
};

}  // namespace
}  // namespace fastgemm
