// Packing the right operand into panels, in the order that tiles read them.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"

namespace fastgemm {
namespace {

template <class Loop>
struct WeightPacker {
  static constexpr int kElement = Loop::kElement, kGroup = Loop::kGroup, kStep = Loop::kDepthStep;
  static constexpr int kPanel = Loop::kVectors * kLanes;
  static constexpr int kGroupBytes = kPanel * kGroup * kElement;
  static constexpr int kPerVector = kVectorBytes / kElement;
  static constexpr int kPatchRows = at_least(kGroup, 4);
  static constexpr int kPatchColumns = at_least(kPanel, kPerVector);

  // Only `rows` by `columns` of an Edge patch exist in the source.
  template <bool Edge, bool Flip = true>
  static FASTGEMM_INLINE void pack_patch(const PackWeightsJob& job, const Byte* source,
                                         Byte* target, Index rows, Index columns) {
    const auto flips = splat<Bytes>(Flip ? job.flip : Byte{0});
    FASTGEMM_UNROLL
    for (int k = 0; k < kPatchRows; k += kGroup) {
      if (Edge && k / kStep * kStep >= rows) return;
      FASTGEMM_UNROLL
      for (int first = 0; first < kPatchColumns; first += kPerVector) {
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
        if constexpr (kGroup >= 4 && kPerVector == kPanel) {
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

  // Goes across the source, because walking down its columns defeats the prefetcher.
  static void row_major(const PackWeightsJob& shared) {
    const PackWeightsJob job = shared;  // a local that the stores cannot alias
    for (Index k = 0; k < job.depth; k += kPatchRows) {
      const Byte* source = job.source + k * job.stride;
      Byte* target = job.panels + k / kGroup * kGroupBytes;
      Index columns = job.columns;
      const auto advance = [&] {
        source += kPatchColumns * kElement;
        target += kPatchColumns / kPanel * job.panel_stride;
      };
      const Index whole = k + kPatchRows <= job.depth ? columns / kPatchColumns : 0;
      if (kElement == 1 && job.flip != 0) {
        for (Index i = 0; i < whole; ++i, advance()) pack_patch<false>(job, source, target, 0, 0);
      } else {
        for (Index i = 0; i < whole; ++i, advance())
          pack_patch<false, false>(job, source, target, 0, 0);
      }
      columns -= whole * kPatchColumns;
      for (; columns > 0; columns -= kPatchColumns, advance())
        pack_patch<true>(job, source, target, job.depth - k, columns);
    }
  }

  static void column_major(const PackWeightsJob& job) {
    const Index groups = (job.depth + kStep - 1) / kStep * (kStep / kGroup);
    for (Index column = 0; column < job.columns; column += kPanel) {
      Byte* panel = job.panels + column / kPanel * job.panel_stride;
      const Index columns = at_most<Index>(job.columns - column, kPanel);
      const Index filled = columns < kPanel ? 0 : (job.depth + kGroup - 1) / kGroup;
      __builtin_memset(panel + filled * kGroupBytes, 0, (groups - filled) * kGroupBytes);
      transpose_units<kGroup * kElement>(job.source + column * job.stride, job.stride, columns,
                                         job.depth * kElement, job.flip, panel, kGroupBytes);
    }
  }
};

}  // namespace
}  // namespace fastgemm
