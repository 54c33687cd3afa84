// GEMV with a column-major matrix: each sum is the dot product of a vector with one column.
#pragma once

#include "kernels/gemv/common.h"

namespace fastgemm {
namespace {

template <class Dot, bool Unsigned, bool Flip, int Count>
struct ColumnMajorGemv {
  using Sum = typename Dot::Sum;
  // Enough columns at once that their independent sums hide the latency of each.
  static constexpr int kBundles = Count * 8 <= kRegisters / 2 && !kTraits.outruns_memory ? 2 : 1;

  // Takes columns from `first` on, `apart` columns from each other. An Edge may have too few of
  // them, and reads nothing past their ends.
  template <int Bundles, bool Edge, bool Adjacent = true>
  static FASTGEMM_INLINE void add_columns(const GemvJob& job, Index first, Index apart = 1) {
    constexpr int kColumns = Bundles * kRowBundle;
    // The zeros after the vectors cancel whatever lies past the end of a column, unless it is NaN.
    const Index bytes = job.depth * Dot::kElement,
                plain = Dot::kElement == 1 && !Edge ? bytes : bytes & -kVectorBytes;
    Sum sums[Count][Bundles][kRowBundle] = {};
    const Byte* columns[kColumns];
    FASTGEMM_UNROLL
    for (int c = 0; c < kColumns; ++c)
      columns[c] =
          job.matrix + (Edge && first + c >= job.columns ? first : first + c * apart) * job.stride;
    const auto step = [&](Index at, bool is_short) FASTGEMM_INLINED {
      FASTGEMM_UNROLL
      for (int c = 0; c < kColumns; ++c) {
        Bytes x =
            is_short && Edge ? load_first(columns[c] + at, bytes - at) : load(columns[c] + at);
        if constexpr (Flip) x ^= 0x80;
        if (is_short && !Edge) x &= first_bytes_mask(bytes - at);
        if (Count > 1) x = loaded_once(x);
        FASTGEMM_UNROLL
        for (int v = 0; v < Count; ++v) {
          add_anywhere<Dot, Unsigned>(sums[v][c / kRowBundle][c % kRowBundle],
                                      load(job.vectors + v * job.vector_stride + at), x);
        }
      }
    };
    for (Index at = 0; at < plain; at += kVectorBytes) step(at, false);
    if (plain < bytes) step(plain, true);
    FASTGEMM_UNROLL
    for (int i = 0; i < Count * Bundles; ++i) {
      const auto& bundle = sums[i % Count][i / Count];
      Byte* target =
          job.sums + i % Count * job.sums_stride + (first + i / Count * kRowBundle * apart) * 4;
      if constexpr (Adjacent) {
        fold_bundle_into(target, bundle, kAdd);
      } else {
        const Sum folded = fold_bundle(bundle, kAdd);
        FASTGEMM_UNROLL
        for (int c = 0; c < kRowBundle; ++c, target += apart * 4)
          store(target, load<decltype(+folded[0])>(target) + folded[c]);
      }
    }
  }

  // If the columns that go together lie far apart, each continues one long run of memory.
  static __attribute__((noinline)) void add_spaced(const GemvJob& shared, Index apart) {
    const GemvJob job = shared;
    for (Index column = 0; column < apart; ++column)
      add_columns<kBundles, false, false>(job, column, apart);
  }

  static __attribute__((noinline)) void run(const GemvJob& shared) {
    if constexpr (Count > 1) {
      if (shared.count < Count) return ColumnMajorGemv<Dot, Unsigned, Flip, Count - 1>::run(shared);
    }
    const GemvJob job = shared;
    constexpr int kColumns = kBundles * kRowBundle;
    for (int v = 0; !job.accumulate && v < Count; ++v)
      __builtin_memset(job.sums + v * job.sums_stride, 0, job.columns * 4);
    Index column = 0;
    if (kTraits.prefetches && job.depth * Dot::kElement >= 256 && job.loose >= 3 * kColumns) {
      const Index apart = odd_spacing(job.loose, kColumns);
      add_spaced(shared, apart);
      column = apart * kColumns;
    }
    for (; column + kColumns <= job.loose; column += kColumns)
      add_columns<kBundles, false>(job, column);
    for (; column < job.columns; column += kRowBundle) add_columns<1, true>(job, column);
  }
};

template <class Dot, bool Unsigned, bool Flip>
using AnyColumnMajorGemv = ColumnMajorGemv<Dot, Unsigned, Flip, kMaxColumnMajorVectors>;

}  // namespace
}  // namespace fastgemm
