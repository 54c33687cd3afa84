// Packs the right operand into panels, in the order that tiles read them.
#pragma once

#include "kernels/simd/dot.h"
#include "kernels/simd/shuffle.h"

namespace fastgemm {
namespace {

template <class Loop, class Dot>
struct WeightPacker {
  static constexpr int kElement = Loop::kElement, kInterleave = Loop::kInterleave,
                       kStep = Loop::kDepthStep;
  static constexpr int kPanel = Loop::kVectors * kLanes;
  // One run is kInterleave depths of every column in a panel.
  static constexpr int kRunBytes = kPanel * kInterleave * kElement;
  static constexpr int kPerVector = kVectorBytes / kElement;
  static constexpr int kBlockRows = at_least(kInterleave, 4);
  static constexpr int kBlockColumns = at_least(kPanel, kPerVector);

  // Whether each lane of a packed vector is one column, so that a dot with ones sums it.
  static constexpr bool kCanSum = Dot::kIsDotProduct && kInterleave == 4 && kPanel == kPerVector;
  static constexpr int kBand = kCanSum ? 16 : kBlockRows;

  // Only `rows` by `columns` of an Edge block exist in the source.
  template <bool Edge, bool Flip = true, bool Sum = false>
  static FASTGEMM_INLINE void pack_block(const PackWeightsJob& job, const Byte* source,
                                         Byte* target, Index rows, Index columns,
                                         Ints* sums = nullptr) {
    const auto flips = splat<Bytes>(Flip && kElement == 1 ? job.flip : Byte{0});
    FASTGEMM_UNROLL
    for (int k = 0; k < kBlockRows; k += kInterleave) {
      if (Edge && k / kStep * kStep >= rows) return;
      FASTGEMM_UNROLL
      for (int first = 0; first < kBlockColumns; first += kPerVector) {
        if (Edge && kElement == 4 && first >= columns) break;
        const Index bytes = at_most<Index>((columns - first) * kElement, kVectorBytes);
        Bytes v[kInterleave];
        FASTGEMM_UNROLL
        for (int g = 0; g < kInterleave; ++g) {
          const Byte* from = source + (k + g) * job.stride + first * kElement;
          if (!Edge)
            v[g] = load(from) ^ flips;
          else if (k + g >= rows || bytes <= 0)
            v[g] = Bytes{};
          else
            v[g] = load_first(from, bytes) ^ (flips & first_bytes_mask(bytes));
        }
        interleave<kInterleave>(v);
        if constexpr (Sum) {
          FASTGEMM_UNROLL
          for (int g = 0; g < kInterleave; ++g) Dot::add(sums + g, splat<Bytes>(Byte{1}), v[g]);
        }
        FASTGEMM_UNROLL
        for (int g = 0; g < kInterleave; ++g) {
          const int column = first + g * kPerVector / kInterleave;
          if (Edge && column / kPanel * kPanel >= columns) break;
          store(target + column / kPanel * job.panel_stride + k / kInterleave * kRunBytes +
                    column % kPanel * kInterleave * kElement,
                v[g]);
        }
      }
    }
  }

  // A band is a few blocks, one below the other, whose column sums stay in registers.
  template <bool Edge, bool Flip, bool Sum>
  static FASTGEMM_INLINE void pack_band(const PackWeightsJob& job, const Byte* source, Byte* target,
                                        Index rows, Index column) {
    Ints sums[4];
    FASTGEMM_UNROLL
    for (int v = 0; v < (Sum ? 4 : 0); ++v) sums[v] = load<Ints>(job.sums + column + v * kLanes);
    FASTGEMM_UNROLL
    for (int k = 0; k < kBand; k += kBlockRows) {
      if (Edge && k >= rows) break;
      pack_block<Edge, Flip, Sum>(job, source, target, rows - k, job.columns - column, sums);
      source = opaque(source + kBlockRows * job.stride);
      target += kBlockRows / kInterleave * kRunBytes;
    }
    if constexpr (Sum) store_each<4>(job.sums + column, sums);
  }

  // Goes across the source, because walking down its columns defeats the prefetcher.
  template <bool Flip, bool Sum>
  static void pack_bands(const PackWeightsJob& shared) {
    const PackWeightsJob job = shared;
    for (Index k = 0; k < job.depth; k += kBand) {
      const Byte* source = job.source + k * job.stride;
      Byte* target = job.panels + k / kInterleave * kRunBytes;
      const Index last_whole = k + kBand <= job.depth ? job.columns - kBlockColumns : -1;
      const auto advance = [&] {
        source += kBlockColumns * kElement;
        target += kBlockColumns / kPanel * job.panel_stride;
      };
      Index column = 0;
      for (; column <= last_whole; column += kBlockColumns, advance())
        pack_band<false, Flip, Sum>(job, source, target, 0, column);
      for (; column < job.columns; column += kBlockColumns, advance())
        pack_band<true, Flip, Sum>(job, source, target, job.depth - k, column);
    }
  }

  static bool row_major(const PackWeightsJob& job) {
    const bool flips = kElement == 1 && job.flip != 0, sums = kCanSum && job.sums != nullptr;
    if (sums)
      flips ? pack_bands<true, kCanSum>(job) : pack_bands<false, kCanSum>(job);
    else
      flips ? pack_bands<kElement == 1, false>(job) : pack_bands<false, false>(job);
    return sums;
  }

  static bool column_major(const PackWeightsJob& job) {
    const Index runs = ceil_div(job.depth, kStep) * (kStep / kInterleave);
    for (Index column = 0; column < job.columns; column += kPanel) {
      Byte* panel = job.panels + column / kPanel * job.panel_stride;
      const Index columns = at_most<Index>(job.columns - column, kPanel);
      const Index filled = columns < kPanel ? 0 : ceil_div(job.depth, kInterleave);
      __builtin_memset(panel + filled * kRunBytes, 0, (runs - filled) * kRunBytes);
      transpose_units<kInterleave * kElement>(job.source + column * job.stride, job.stride, columns,
                                              job.depth * kElement, job.flip, panel, kRunBytes);
    }
    return false;
  }
};

}  // namespace
}  // namespace fastgemm
