// Saturating and rounding shifts for instruction sets that have none.
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

// A result past int32 ends up within 2**count of its limit.
FASTGEMM_INLINE Ints shift_left_saturating(Ints x, Ints count) {
  const Ints limit = splat<Ints>(INT32_MAX) >> count;
  return at_least(at_most(x, limit), ~limit) << count;
}

// Shifts right, with ties going up. Needs count >= 1 and |x| <= 2**30.
struct RoundingShift {
  Ints count, half;

  static RoundingShift by(Ints count) { return {count, splat<Ints>(1) << (count - 1)}; }
  Ints operator()(Ints x) const { return (x + half) >> count; }
};

}  // namespace
}  // namespace fastgemm
