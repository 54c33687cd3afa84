// One or two rows times a row-major matrix, at the speed that the matrix can be read.
// The matrix streams through registers, and the sums wait in cache.
#pragma once

#include "kernels/patch.h"

namespace fastgemm {
namespace {

// Which option of a SweepJob is in use. With kAddend, a constant stands in for the vector of ones.
enum class Extra : std::uint8_t { kNone, kRowOffsets, kAddend };

// The widest kernels wait for memory, and would rather multiply twice than jump between rows.
template <class Dot>
constexpr bool kSweepsBySign = Dot::kElement == 1 && kVectorBytes < 64;

// Only the widest 8-bit kernels outrun the hardware's prefetcher; all others work as for L2.
template <class Dot, bool Unsigned, bool Flip, int Few, Extra Has = Extra::kNone,
          Home In = Home::kL2>
struct Stream {
  using Sum = typename Dot::Sum;
  using P = Patch<Dot, Unsigned, Flip>;
  static constexpr bool kListed = Has == Extra::kRowOffsets;
  static constexpr int kElement = Dot::kElement, kGroup = Dot::kGroup, kWidth = P::kWidth;
  static constexpr int kGroups = In == Home::kL3      ? 1
                                 : kVectorBytes == 64 ? (kElement == 4 ? 8 : 2)
                                 : kElement == 4      ? kRegisters / 2 / Few
                                                      : kRegisters / 8;
  static constexpr int kRows = kGroups * kGroup;
  static_assert(!kListed || kSignStep % kRows == 0);
  // Memory does better when asked for two lines of a row at once.
  static constexpr Index kAhead = In == Home::kL3 ? 896 : 256, kLines = In == Home::kL3 ? 1 : 2;

  // The rows that go together in one pass across a strip, and their factors.
  struct Rows {
    const Byte* starts[kRows];
    Bytes factors[Few][kGroups];
    Bytes addend;
  };

  // An Edge has only `count` rows of `bytes` bytes.
  template <bool Edge>
  static FASTGEMM_INLINE void add_patch(const Rows& rows, Index at, Index count, Index bytes,
                                        Sum* work) {
    Sum sums[4 * Few];
    FASTGEMM_UNROLL
    for (int i = 0; i < 4 * Few; ++i) sums[i] = work[i];
    FASTGEMM_UNROLL
    for (int g = 0; g < kGroups; ++g) {
      const auto row = [&](int i) { return rows.starts[g * kGroup + i] + at; };
      Bytes v[P::kVectors];
      P::template load_group<Edge>(v, row, count - g * kGroup, bytes);
      FASTGEMM_UNROLL
      for (int f = 0; f < Few; ++f) P::add(sums + 4 * f, rows.factors[f][g], v);
      if constexpr (Has == Extra::kAddend) P::add(sums, rows.addend, v);
    }
    store_each<4 * Few>(work, sums);
  }

  // For a patch with `left` bytes of the strip from it on, after which its rows go on past a gap.
  static FASTGEMM_INLINE void prefetch(const Rows& rows, Index at, Index left, Index gap) {
    if (In == Home::kL2 || (left & (kLines - 1) * kWidth) != 0) return;
    const Index ahead = kAhead < left ? kAhead : kAhead + gap;
    FASTGEMM_UNROLL
    for (int i = 0; i < kRows * kLines; ++i)
      __builtin_prefetch(rows.starts[i / kLines] + at + ahead + i % kLines * 64);
  }

  // Each group's factors for kPasses passes.
  static constexpr Index kPasses = kVectorBytes / kElement;
  using Factors = Bytes[Few * kGroups][kGroup];

  // Any set-up between passes leaves the memory idle, so this has no edges and is kept apart.
  static __attribute__((noinline, aligned(kHotAlignment))) void add_passes(
      const SweepJob& job, const Columns& columns, Index first, Index spacing,
      const Factors& factors, Sum* strip) {
    const Index stride = job.b_stride, apart = spacing * stride,
                width = columns.end - columns.begin;
    const Index head = columns.head != 0 ? columns.head : kWidth;
    const Byte* b = job.b + first * stride + columns.begin;
    Rows rows;
    rows.addend = splat<Bytes>(static_cast<Byte>(job.few.addend));
    for (Index i = 0, count = at_most(spacing - first, kPasses); i < count; ++i, b += stride) {
      FASTGEMM_UNROLL
      for (int j = 0; j < Few * kGroups; ++j) {
        rows.factors[j / kGroups][j % kGroups] =
            repeat_group<Dot>(reinterpret_cast<const Byte*>(factors[j]) + i * kGroup * kElement);
      }
      Sum* work = strip;
      // Arm has a register for each row, and x86 must find them all from one.
      if constexpr (kVectorBytes == 16) {
        FASTGEMM_UNROLL
        for (int r = 0; r < kRows; ++r) rows.starts[r] = opaque(b + r * apart);
        for (Index at = 0; at < width; at += kWidth, work += 4 * Few)
          add_patch<false>(rows, at, 0, 0, work);
        continue;
      }
      for (const Byte *at = b, *next = b + head, *end = b + width; at < end;
           at = next, next += kWidth, work += 4 * Few) {
        at = opaque(at);
        FASTGEMM_UNROLL
        for (int r = 0; r < kRows; ++r) rows.starts[r] = at + r * apart;
        prefetch(rows, 0, end - at, stride - width);
        add_patch<false>(rows, 0, 0, 0, work);
      }
    }
  }

  // Rows that go together lie `spacing` apart, so that each continues one long run of memory.
  static FASTGEMM_INLINE void add_spaced(const SweepJob& job, const Columns& columns, Index spacing,
                                         Sum* strip) {
    for (Index first = 0; first < spacing; first += kPasses) {
      Factors factors;
      FASTGEMM_UNROLL
      for (int j = 0; j < Few * kGroups; ++j) {
        const Byte* few = job.few.data + j / kGroups * job.few.stride;
        FASTGEMM_UNROLL
        for (int r = 0; r < kGroup; ++r)
          factors[j][r] = load(few + (first + (j % kGroups * kGroup + r) * spacing) * kElement);
        interleave<kGroup>(factors[j]);
      }
      add_passes(job, columns, first, spacing, factors, strip);
    }
  }

  // One pass, of the rows from k on. Returns the end of the sums.
  static FASTGEMM_INLINE Sum* add_adjacent(const SweepJob& job, const Columns& columns, Index k,
                                           Sum* work) {
    Rows rows;
    FASTGEMM_UNROLL
    for (int r = 0; r < kRows; ++r)
      rows.starts[r] = job.b + (kListed ? job.row_offsets[k + r] : (k + r) * job.b_stride);
    FASTGEMM_UNROLL
    for (int j = 0; j < Few * kGroups; ++j) {
      const int f = j / kGroups, g = j % kGroups;
      rows.factors[f][g] =
          repeat_group<Dot>(job.few.data + f * job.few.stride + (k + g * kGroup) * kElement);
    }
    rows.addend = splat<Bytes>(static_cast<Byte>(job.few.addend));
    // A list is padded with rows that exist, and zeros in `few` cancel them.
    const Index count = kListed ? kRows : job.depth - k;
    const Index gap = kRows * job.b_stride - (columns.end - columns.begin);
    for_each_patch<kWidth>(columns, count >= kRows,
                           [&](auto edge, Index at, Index bytes) __attribute__((always_inline)) {
                             prefetch(rows, at, columns.end - at, gap);
                             add_patch<edge.kValue>(rows, at, count, bytes, work);
                             work += 4 * Few;
                           });
    return work;
  }

  static FASTGEMM_INLINE void add_strip(const SweepJob& job, const Columns& columns, Sum* strip) {
    Index k = 0;
    if (!kListed && job.loose_rows >= 3 * kRows) {
      const Index spacing = odd_spacing(job.loose_rows, kRows);
      add_spaced(job, columns, spacing, strip);
      k = spacing * kRows;
    }
    for (; k < job.depth; k += kRows) {
      const Sum* end = add_adjacent(job, columns, k, strip);
      if (kListed && k + kRows == job.negative) {
        for (Sum* sums = strip; sums != end; sums += 4) {
          const Sum negated[] = {-sums[0], -sums[1], -sums[2], -sums[3]};
          store_each<4>(sums, negated);
        }
      }
    }
  }

  static __attribute__((noinline, aligned(kHotAlignment))) void run(const SweepJob& job) {
    if constexpr (kVectorBytes == 64 && kElement == 1 && In == Home::kL2) {
      if (Few == 1 && job.home == Home::kL3)
        return Stream<Dot, Unsigned, Flip, 1, Has, Home::kL3>::run(job);
      if (job.home != Home::kL2)
        return Stream<Dot, Unsigned, Flip, Few, Has, Home::kMemory>::run(job);
    }
    // Beyond the caches, reading whole rows of b is worth more than keeping the sums in L1.
    const bool far = kVectorBytes > 16 && job.home == Home::kMemory;
    for_each_strip<Dot, Has != Extra::kAddend>(
        job, Few, far ? kMaxStripBytes : kCachedStripBytes,
        [&](const Columns& columns, Sum* strip)
            __attribute__((always_inline)) { add_strip(job, columns, strip); });
  }
};

}  // namespace
}  // namespace fastgemm
