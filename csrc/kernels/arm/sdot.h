#pragma once

#include "kernels/dot.h"

namespace fastgemm {
namespace {

struct Sdot : IntegerDot<4, false> {
  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    *sums = vdotq_s32(*sums, SignedBytes(a), SignedBytes(b));
  }

  template <int Lane>
  static FASTGEMM_INLINE Ints add_lane(Ints sum, Bytes a, Bytes b) {
    return vdotq_laneq_s32(sum, SignedBytes(b), SignedBytes(a), Lane);
  }
};

}  // namespace
}  // namespace fastgemm
