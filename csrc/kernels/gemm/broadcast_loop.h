// The tile loop for instruction sets that broadcast an element of a row from memory at no cost.
#pragma once

#include "kernels/gemm/tile.h"

namespace fastgemm {
namespace {

template <class Dot, int TileRows, int TileVectors, class RowLayout = PlainRows>
struct BroadcastLoop {
  using Sum = typename Dot::Sum;
  using Rows = RowLayout;
  using Order = PlainOrder;
  static constexpr int kElement = Dot::kElement, kInterleave = Dot::kDepth,
                       kDepthStep = kInterleave;
  static constexpr int kRows = TileRows, kVectors = TileVectors;

  // A short tile is usually the only one to read its panel, so it prefetches further down that one.
  // A whole tile prefetches half of the lines of the next panel.
  template <int R>
  static FASTGEMM_INLINE void prefetch(const Byte* b, Index ahead) {
    FASTGEMM_UNROLL
    for (int line = 0; line < 4; ++line) {
      if (R < kRows) __builtin_prefetch(b + 4096 + 64 * line);
      if (R == kRows && line < 2) __builtin_prefetch(b + ahead + 64 * line, 0, 2);
    }
  }

  template <int R, int V, bool Flip = false>
  static FASTGEMM_INLINE void run(Sum (&sums)[R][V], const Byte* const (&rows)[R], Index length,
                                  const Byte*& b, Index b_stride, Index ahead) {
    const auto loop = [&](bool prefetches) FASTGEMM_INLINED {
      for (Index at = 0; at < length * kElement; at += 4, b += b_stride) {
        if (prefetches) prefetch<R>(b, ahead);
        Bytes columns[V];
        FASTGEMM_UNROLL
        for (int v = 0; v < V; ++v) columns[v] = load(b + v * kVectorBytes);
        FASTGEMM_UNROLL
        for (int r = 0; r < R; ++r) {
          const auto a = Unsigneds(broadcast<Dot>(rows[r] + at));
          FASTGEMM_UNROLL
          for (int v = 0; v < V; ++v)
            Dot::add(&sums[r][v], Bytes(Flip ? a ^ 0x80808080U : a), columns[v]);
        }
      }
    };
    // There are two copies of the loop, because even a prefetch that hits costs a few percent.
    if (kTraits.outruns_memory && V == kVectors && ahead >= kVectors * kVectorBytes)
      return loop(true);
    loop(false);
  }
};

}  // namespace
}  // namespace fastgemm
