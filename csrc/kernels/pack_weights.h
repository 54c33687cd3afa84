// Packing the right operand into panels, in the order that tiles read them.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"

namespace fastgemm {
namespace {

template <class Loop, class Dot>
struct WeightPacker {
  static constexpr int kElement = Loop::kElement, kGroup = Loop::kGroup, kStep = Loop::kDepthStep;
  static constexpr int kPanel = Loop::kVectors * kLanes;
  static constexpr int kGroupBytes = kPanel * kGroup * kElement;
  static constexpr int kPerVector = kVectorBytes / kElement;
  static constexpr int kPatchRows = at_least(kGroup, 4);
  static constexpr int kPatchColumns = at_least(kPanel, kPerVector);

  // Whether each lane of a packed vector is one column, so that a dot with ones sums it.
  static constexpr bool kCanSum = Dot::kIsDotProduct && kGroup == 4 && kPanel == kPerVector;
  static constexpr int kBand = kCanSum ? 16 : kPatchRows;

  // Only `rows` by `columns` of an Edge patch exist in the source.
  template <bool Edge, bool Flip = true, bool Sum = false>
  static FASTGEMM_INLINE void pack_patch(const PackWeightsJob& job, const Byte* source,
                                         Byte* target, Index rows, Index columns,
                                         Ints* sums = nullptr) {
    const auto flips = splat<Bytes>(Flip ? job.flip : Byte{0});
    FASTGEMM_UNROLL
    for (int k = 0; k < kPatchRows; k += kGroup) {
      if (Edge && k / kStep * kStep >= rows) return;
      FASTGEMM_UNROLL
      for (int first = 0; first < kPatchColumns; first += kPerVector) {
        if (Edge && kElement == 4 && first >= columns) break;
        const Index bytes = at_most<Index>((columns - first) * kElement, kVectorBytes);
        Bytes v[kGroup];
        FASTGEMM_UNROLL
        for (int g = 0; g < kGroup; ++g) {
          const Byte* from = source + (k + g) * job.stride + first * kElement;
          if (!Edge)
            v[g] = flipped<kElement>(load(from), flips);
          else if (k + g >= rows || bytes <= 0)
            v[g] = Bytes{};
          else
            v[g] = flipped<kElement>(load_first(from, bytes), flips & first_bytes_mask(bytes));
        }
        interleave<kGroup>(v);
        if constexpr (Sum) {
          FASTGEMM_UNROLL
          for (int g = 0; g < kGroup; ++g) Dot::add(sums + g, splat<Bytes>(Byte{1}), v[g]);
        } else if constexpr (kGroup >= 4 && kPerVector == kPanel) {
          FASTGEMM_UNROLL
          for (int g = 0; g < kGroup; g += 4) store_four(target + g * kVectorBytes, v + g);
          continue;
        }
        FASTGEMM_UNROLL
        for (int g = 0; g < kGroup; ++g) {
          const int column = first + g * kPerVector / kGroup;
          if (Edge && column / kPanel * kPanel >= columns) break;
          store(target + column / kPanel * job.panel_stride + k / kGroup * kGroupBytes +
                    column % kPanel * kGroup * kElement,
                v[g]);
        }
      }
    }
  }

  // kBand rows by one patch's columns.
  template <bool Edge, bool Flip, bool Sum>
  static FASTGEMM_INLINE void pack_band(const PackWeightsJob& job, const Byte* source, Byte* target,
                                        Index rows, Index column) {
    Ints sums[4];
    FASTGEMM_UNROLL
    for (int v = 0; v < (Sum ? 4 : 0); ++v) sums[v] = load<Ints>(job.sums + column + v * kLanes);
    FASTGEMM_UNROLL
    for (int k = 0; k < kBand; k += kPatchRows) {
      if (Edge && k >= rows) break;
      pack_patch<Edge, Flip, Sum>(job, source, target, rows - k, job.columns - column, sums);
      source = opaque(source + kPatchRows * job.stride);
      target += kPatchRows / kGroup * kGroupBytes;
    }
    if constexpr (Sum) store_each<4>(job.sums + column, sums);
  }

  // Goes across the source, because walking down its columns defeats the prefetcher.
  template <bool Flip, bool Sum>
  static void pack_bands(const PackWeightsJob& shared) {
    const PackWeightsJob job = shared;  // a local that the stores cannot alias
    for (Index k = 0; k < job.depth; k += kBand) {
      const Byte* source = job.source + k * job.stride;
      Byte* target = job.panels + k / kGroup * kGroupBytes;
      const Index last_whole = k + kBand <= job.depth ? job.columns - kPatchColumns : -1;
      const auto advance = [&] {
        source += kPatchColumns * kElement;
        target += kPatchColumns / kPanel * job.panel_stride;
      };
      Index column = 0;
      for (; column <= last_whole; column += kPatchColumns, advance())
        pack_band<false, Flip, Sum>(job, source, target, 0, column);
      for (; column < job.columns; column += kPatchColumns, advance())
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
    const Index groups = (job.depth + kStep - 1) / kStep * (kStep / kGroup);
    for (Index column = 0; column < job.columns; column += kPanel) {
      Byte* panel = job.panels + column / kPanel * job.panel_stride;
      const Index columns = at_most<Index>(job.columns - column, kPanel);
      const Index filled = columns < kPanel ? 0 : (job.depth + kGroup - 1) / kGroup;
      __builtin_memset(panel + filled * kGroupBytes, 0, (groups - filled) * kGroupBytes);
      transpose_units<kGroup * kElement>(job.source + column * job.stride, job.stride, columns,
                                         job.depth * kElement, job.flip, panel, kGroupBytes);
    }
    return false;
  }
};

}  // namespace
}  // namespace fastgemm
