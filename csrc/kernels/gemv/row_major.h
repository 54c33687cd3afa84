// GEMV of one or two vectors with a row-major matrix: sums += vector[k] * row k, for each k. One
// *pass* holds the factors of a few rows in registers, and adds those rows across a whole strip.
#pragma once

#include "kernels/gemv/row_major_block.h"

namespace fastgemm {
namespace {

// How a single vector carries its zero point; see RowMajorJob.
enum class Centering : std::uint8_t { kNone, kBySign, kAddend };

template <class Dot>
constexpr bool kSortsBySign = Dot::kElement == 1 && !kTraits.outruns_memory;

template <class Dot, bool Unsigned, bool Flip, int Count, Centering Centered = Centering::kNone,
          bool Prefetch = false>
struct RowMajorGemv {
  using Sum = typename Dot::Sum;
  using C = Cell<Dot, Unsigned, Flip>;
  static constexpr bool kListed = Centered == Centering::kBySign;
  static constexpr int kElement = Dot::kElement, kDepth = Dot::kDepth, kWidth = C::kWidth;
  // A pass has as many steps of kDepth rows as the registers hold, but no more rows than the
  // hardware's prefetcher can follow at this speed.
  static constexpr int kSteps = kTraits.outruns_memory ? 8 / kDepth
                                : kElement == 4        ? kRegisters / 2 / Count
                                                       : kRegisters / 8;
  static constexpr int kRows = kSteps * kDepth;
  static_assert(!kListed || kSignStep % kRows == 0);

  struct Pass {
    const Byte* rows[kRows];
    Bytes factors[Count][kSteps];
    Bytes addend;
  };

  // An Edge has only `rows` rows of `bytes` bytes.
  template <bool Edge>
  static FASTGEMM_INLINE void add_cell(const Pass& pass, Index at, Index rows, Index bytes,
                                       Sum* work) {
    Sum sums[4 * Count];
    FASTGEMM_UNROLL
    for (int i = 0; i < 4 * Count; ++i) sums[i] = work[i];
    FASTGEMM_UNROLL
    for (int s = 0; s < kSteps; ++s) {
      const auto row = [&](int i) { return pass.rows[s * kDepth + i] + at; };
      Bytes x[C::kVectors];
      C::template load_step<Edge>(x, row, rows - s * kDepth, bytes);
      FASTGEMM_UNROLL
      for (int v = 0; v < Count; ++v) C::add(sums + 4 * v, pass.factors[v][s], x);
      if constexpr (Centered == Centering::kAddend) C::add(sums, pass.addend, x);
    }
    store_each<4 * Count>(work, sums);
  }

  // For a cell with `left` bytes of the strip from it on, after which its rows go on past a gap.
  // Memory answers faster when it is asked for two lines of a row at once.
  static FASTGEMM_INLINE void prefetch(const Pass& pass, Index left, Index gap) {
    if (!Prefetch || (left & kWidth) != 0) return;
    const Index ahead = 256 < left ? 256 : 256 + gap;
    FASTGEMM_UNROLL
    for (int i = 0; i < 2 * kRows; ++i) __builtin_prefetch(pass.rows[i / 2] + ahead + i % 2 * 64);
  }

  // The factors of kPasses passes, interleaved as each step wants them.
  static constexpr Index kPasses = kVectorBytes / kElement;
  using Factors = Bytes[Count * kSteps][kDepth];

  // Any set-up between passes would leave the memory idle, so this has no edges and is not inlined.
  static __attribute__((noinline)) void add_passes(const RowMajorJob& job, const Columns& columns,
                                                   Index first, Index spacing,
                                                   const Factors& factors, Sum* strip) {
    const Index stride = job.stride, apart = spacing * stride, width = columns.end - columns.begin;
    const Index head = columns.head != 0 ? columns.head : kWidth;
    const Byte* row = job.matrix + first * stride + columns.begin;
    Pass pass;
    pass.addend = splat<Bytes>(static_cast<Byte>(job.addend));
    for (Index i = 0, count = at_most(spacing - first, kPasses); i < count; ++i, row += stride) {
      FASTGEMM_UNROLL
      for (int j = 0; j < Count * kSteps; ++j) {
        pass.factors[j / kSteps][j % kSteps] =
            broadcast<Dot>(reinterpret_cast<const Byte*>(factors[j]) + i * kDepth * kElement);
      }
      Sum* work = strip;
      if constexpr (kTraits.many_pointers) {
        FASTGEMM_UNROLL
        for (int r = 0; r < kRows; ++r) pass.rows[r] = opaque(row + r * apart);
        for (Index at = 0; at < width; at += kWidth, work += 4 * Count)
          add_cell<false>(pass, at, 0, 0, work);
        continue;
      }
      for (const Byte *at = row, *next = row + head, *end = row + width; at < end;
           at = next, next += kWidth, work += 4 * Count) {
        at = opaque(at);
        FASTGEMM_UNROLL
        for (int r = 0; r < kRows; ++r) pass.rows[r] = at + r * apart;
        prefetch(pass, end - at, stride - width);
        add_cell<false>(pass, 0, 0, 0, work);
      }
    }
  }

  // The rows of a pass lie `spacing` apart, so that each continues one long run of memory.
  static FASTGEMM_INLINE void add_spaced(const RowMajorJob& job, const Columns& columns,
                                         Index spacing, Sum* strip) {
    for (Index first = 0; first < spacing; first += kPasses) {
      Factors factors;
      FASTGEMM_UNROLL
      for (int j = 0; j < Count * kSteps; ++j) {
        const Byte* vector = job.vectors + j / kSteps * job.vector_stride;
        FASTGEMM_UNROLL
        for (int r = 0; r < kDepth; ++r)
          factors[j][r] = load(vector + (first + (j % kSteps * kDepth + r) * spacing) * kElement);
        interleave<kDepth>(factors[j]);
      }
      add_passes(job, columns, first, spacing, factors, strip);
    }
  }

  // One pass over the rows from k on, which reads nothing past them. Returns the end of the sums.
  static FASTGEMM_INLINE Sum* add_adjacent(const RowMajorJob& job, const Columns& columns, Index k,
                                           Sum* work) {
    Pass pass;
    FASTGEMM_UNROLL
    for (int r = 0; r < kRows; ++r)
      pass.rows[r] = job.matrix + (kListed ? job.rows[k + r] : (k + r) * job.stride);
    FASTGEMM_UNROLL
    for (int j = 0; j < Count * kSteps; ++j) {
      const int v = j / kSteps, s = j % kSteps;
      pass.factors[v][s] =
          broadcast<Dot>(job.vectors + v * job.vector_stride + (k + s * kDepth) * kElement);
    }
    pass.addend = splat<Bytes>(static_cast<Byte>(job.addend));
    // A list is padded with rows that exist, and the zeros after the vector cancel them.
    const Index rows = kListed ? kRows : job.depth - k;
    for_each_cell<kWidth>(columns, rows >= kRows,
                          [&](auto edge, Index at, Index bytes) FASTGEMM_INLINED {
                            add_cell<decltype(edge)::kValue>(pass, at, rows, bytes, work);
                            work += 4 * Count;
                          });
    return work;
  }

  static __attribute__((noinline)) void run(const RowMajorJob& job) {
    if constexpr (kTraits.outruns_memory && kElement == 1 && !Prefetch) {
      if (job.in_memory) return RowMajorGemv<Dot, Unsigned, Flip, Count, Centered, true>::run(job);
    }
    // Beyond the caches, reading whole rows is worth more than keeping the sums in L1.
    const Index room = kTraits.prefetches && job.in_memory ? kMaxStripBytes : job.strip_bytes;
    for_each_strip<Dot>(job, Count, room, [&](const Columns& columns, Sum* strip) FASTGEMM_INLINED {
      Index k = 0;
      if (!kListed && job.loose >= 3 * kRows) {
        const Index spacing = odd_spacing(job.loose, kRows);
        add_spaced(job, columns, spacing, strip);
        k = spacing * kRows;
      }
      for (; k < job.depth; k += kRows) {
        const Sum* end = add_adjacent(job, columns, k, strip);
        for (Sum* sum = strip; kListed && k + kRows == job.negative && sum != end; ++sum)
          *sum = -*sum;
      }
    });
  }
};

template <class Dot, bool Unsigned, bool Flip>
struct AnyRowMajorGemv {
  static void run(const RowMajorJob& job) {
    if constexpr (kSortsBySign<Dot> && Unsigned != Dot::kUnsignedRows) {
      if (job.rows != nullptr)
        return RowMajorGemv<Dot, Unsigned, Flip, 1, Centering::kBySign>::run(job);
    } else if constexpr (!kSortsBySign<Dot> && Unsigned) {
      if (job.addend != 0)
        return RowMajorGemv<Dot, Unsigned, Flip, 1, Centering::kAddend>::run(job);
    }
    if (job.count == 1) return RowMajorGemv<Dot, Unsigned, Flip, 1>::run(job);
    if (job.count == 2) return RowMajorGemv<Dot, Unsigned, Flip, 2>::run(job);
    RowMajorBlockGemv<Dot, Unsigned, Flip>::run(job);
  }
};

}  // namespace
}  // namespace fastgemm
