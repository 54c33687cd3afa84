// One or two rows times a row-major matrix, at the speed that the matrix can be read.
// The matrix streams through registers, and the sums wait in cache.
#pragma once

#include "kernels/patch.h"

namespace fastgemm {
namespace {

// Which of its optional fields a SweepJob uses.
enum class Extra : std::uint8_t { kNone, kRowOffsets, kAddend };

template <class Dot, bool Unsigned, bool Flip, int Few, Extra Has = Extra::kNone>
struct Stream {
  using Sum = typename Dot::Sum;
  using P = Patch<Dot, Unsigned, Flip>;
  static constexpr bool kListed = Has == Extra::kRowOffsets;
  static constexpr int kElement = Dot::kElement, kGroup = Dot::kGroup, kWidth = P::kWidth;
  static constexpr int kGroups = kVectorBytes == 64 ? (kElement == 4 ? 8 : 2)
                                 : kElement == 4    ? kRegisters / 2 / Few
                                                    : kRegisters / 8;
  static constexpr int kRows = kGroups * kGroup;
  static_assert(!kListed || kSignStep % kRows == 0);
  // Narrower kernels, and float32, do not outrun the hardware's prefetcher.
  static constexpr Index kAhead = kVectorBytes == 64 && kElement == 1 ? 448 : 0;

  // The rows that go together, and their factors.
  struct Rows {
    const Byte* starts[kRows];
    Bytes factors[Few][kGroups];
    Bytes addend;
  };

  static FASTGEMM_INLINE Bytes repeat_spaced(const Byte* first, Index spacing) {
    if constexpr (kListed || kGroup == 1) return repeat_group<Dot>(first);
    std::uint32_t word = 0;
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i) word |= std::uint32_t{first[i % kGroup * spacing]} << 8 * i;
    return Bytes(splat<Unsigneds>(word));
  }

  static FASTGEMM_INLINE Rows rows_from(const SweepJob& job, Index k, Index spacing) {
    Rows rows;
    FASTGEMM_UNROLL
    for (int r = 0; r < kRows; ++r)
      rows.starts[r] =
          job.b + (kListed ? job.row_offsets[k + r] : (k + r * spacing) * job.b_stride);
    FASTGEMM_UNROLL
    for (int i = 0; i < Few * kGroups; ++i) {
      const int f = i / kGroups, g = i % kGroups;
      rows.factors[f][g] = repeat_spaced(
          job.few.data + f * job.few.stride + (k + g * kGroup * spacing) * kElement, spacing);
    }
    rows.addend = splat<Bytes>(static_cast<Byte>(job.addend));
    return rows;
  }

  // An Edge has only `count` rows of `bytes` bytes.
  template <bool Edge>
  static FASTGEMM_INLINE void add_patch(const Rows& rows, Index at, Index ahead, Index count,
                                        Index bytes, Sum* work) {
    Sum sums[4 * Few];
    FASTGEMM_UNROLL
    for (int i = 0; i < 4 * Few; ++i) sums[i] = work[i];
    FASTGEMM_UNROLL
    for (int g = 0; g < kGroups; ++g) {
      const auto row = [&](int i) { return rows.starts[g * kGroup + i] + at; };
      Bytes v[P::kVectors];
      P::template load_group<Edge>(v, row, count - g * kGroup, bytes);
      FASTGEMM_UNROLL
      for (int i = 0; i < (kAhead != 0 ? kGroup : 0); ++i)
        __builtin_prefetch(rows.starts[g * kGroup + i] + ahead);
      FASTGEMM_UNROLL
      for (int f = 0; f < Few; ++f) P::add(sums + 4 * f, rows.factors[f][g], v);
      if constexpr (Has == Extra::kAddend) P::add(sums, rows.addend, v);
    }
    store_each<4 * Few>(work, sums);
  }

  static FASTGEMM_INLINE void add_strip(const SweepJob& job, const Columns& columns, Sum* strip) {
    const Index gap = job.b_stride - (columns.end - columns.begin);
    // Rows that go together lie far apart, so that each continues one long run of memory.
    for (Index k = 0, spacing = 1; k < job.depth; k += spacing * kRows) {
      if (!kListed) spacing = odd_spacing(job.depth - k, kRows);
      // A list is padded with rows that exist, and zeros in `few` cancel them.
      const Index count = kListed ? kRows : job.depth - k;
      Sum* work = strip;
      for (Index i = 0; i < spacing; ++i) {
        const Rows rows = rows_from(job, k + i, spacing);
        work = strip;
        for_each_patch<kWidth>(
            columns, count >= kRows,
            [&](auto edge, Index at, Index bytes) __attribute__((always_inline)) {
              const Index ahead = at + kAhead + (at + kAhead < columns.end ? 0 : gap);
              add_patch<edge.kValue>(rows, at, ahead, count, bytes, work);
              work += 4 * Few;
            });
      }
      if (kListed && k + kRows == job.negative) {
        for (Sum* sums = strip; sums != work; sums += 4) {
          const Sum negated[] = {-sums[0], -sums[1], -sums[2], -sums[3]};
          store_each<4>(sums, negated);
        }
      }
    }
  }

  static __attribute__((noinline, aligned(kHotAlignment))) void run(const SweepJob& shared) {
    const SweepJob job = shared;  // a local that the stores cannot alias
    // Beyond the caches, reading whole rows of b is worth more than keeping the sums in L1.
    const bool far = kVectorBytes > 16 && job.depth * job.columns * kElement > 32 << 20;
    for_each_strip<Dot>(job, Few, far ? kMaxStripBytes : kCachedStripBytes,
                        [&](const Columns& columns, Sum* strip)
                            __attribute__((always_inline)) { add_strip(job, columns, strip); });
  }
};

}  // namespace
}  // namespace fastgemm
