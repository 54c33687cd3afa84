// The 16x4 tile loop for instructions that multiply by one lane of a register: FMLA and SDOT.
// One load of each row serves four steps, so rows need no packing.
#pragma once

#include "kernels/gemm/tile.h"

namespace fastgemm {
namespace {

// Loads 32 bits into lane 0. Each intrinsic for this costs a vector operation besides the load.
FASTGEMM_INLINE Bytes load_lane(const Byte* source) {
  Bytes lanes;
  asm("ldr %s0, %1" : "=w"(lanes) : "m"(*reinterpret_cast<const Unaligned<float>*>(source)));
  return lanes;
}

template <class Dot>
struct LaneLoop {
  using Sum = typename Dot::Sum;
  using Rows = PlainRows;
  using Order = PlainOrder;
  static constexpr int kElement = Dot::kElement, kInterleave = Dot::kDepth,
                       kDepthStep = kInterleave;
  static constexpr int kRows = 4, kVectors = 4;

  template <int Lane, int R, int V>
  static FASTGEMM_INLINE void step(Sum (&sums)[R][V], const Bytes (&a)[R], const Byte*& b,
                                   Index b_stride) {
    Bytes columns[V];
    FASTGEMM_UNROLL
    for (int v = 0; v < V; ++v) columns[v] = load(b + v * kVectorBytes);
    b += b_stride;
    FASTGEMM_EACH_SUM (r, v) {
      sums[r][v] = Dot::template add_lane<Lane>(sums[r][v], a[r], columns[v]);
      keep_in_register(sums[r][v]);
    }
  }

  template <int R, int V>
  static FASTGEMM_INLINE void run(Sum (&sums)[R][V], const Byte* const (&rows)[R], Index length,
                                  const Byte*& b, Index b_stride, Index /*ahead*/) {
    const Index bytes = length * kElement, whole = bytes & -kVectorBytes;
    Bytes a[R];
    for (Index at = 0; at < whole; at += kVectorBytes) {
      FASTGEMM_UNROLL
      for (int r = 0; r < R; ++r) {
        a[r] = load(rows[r] + at);
        keep_in_register(a[r]);  // or GCC loads each lane apart
      }
      step<0>(sums, a, b, b_stride);
      step<1>(sums, a, b, b_stride);
      step<2>(sums, a, b, b_stride);
      step<3>(sums, a, b, b_stride);
    }
    for (Index at = whole; at < bytes; at += 4) {
      FASTGEMM_UNROLL
      for (int r = 0; r < R; ++r) a[r] = load_lane(rows[r] + at);
      step<0>(sums, a, b, b_stride);
    }
  }
};

}  // namespace
}  // namespace fastgemm
