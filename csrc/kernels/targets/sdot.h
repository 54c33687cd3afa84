// The Dots of SDOT and UDOT, for the dotprod and i8mm kernels.
#pragma once

#include "kernels/simd/dot.h"

namespace fastgemm {
namespace {

struct Sdot : IntegerDot<4, false> {
  static constexpr bool kHasLanes = true, kIsDotProduct = true;

  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    *sums = vdotq_s32(*sums, SignedBytes(a), SignedBytes(b));
  }

  static FASTGEMM_INLINE void add_unsigned(Ints* sums, Bytes a, Bytes b) {
    *sums = Ints(vdotq_u32(Unsigneds(*sums), a, b));
  }

  // Given a chain of the intrinsic, GCC 12 copies sums between registers in the hot loop.
  template <int Lane, bool Unsigned = false>
  static FASTGEMM_INLINE Ints add_lane(Ints sum, Bytes a, Bytes b) {
    if constexpr (Unsigned)
      asm("udot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(b), "w"(a), "i"(Lane));
    else
      asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(b), "w"(a), "i"(Lane));
    return sum;
  }
};

struct Udot : IntegerDot<4, true> {
  static constexpr bool kIsDotProduct = true;

  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) { Sdot::add_unsigned(sums, a, b); }

  template <int Lane>
  static FASTGEMM_INLINE Ints add_lane(Ints sum, Bytes a, Bytes b) {
    return Sdot::add_lane<Lane, true>(sum, a, b);
  }
};

}  // namespace
}  // namespace fastgemm
