// A few rows times a row-major matrix that is read once, and so not worth packing. A patch of the
// matrix stays in registers, and each row's sums pass by it through L1.
#pragma once

#include "kernels/stream.h"

namespace fastgemm {
namespace {

template <class Dot, bool Unsigned, bool Flip>
struct Sweeper {
  using Sum = typename Dot::Sum;
  using P = Patch<Dot, Unsigned, Flip>;
  static constexpr int kElement = Dot::kElement, kGroup = Dot::kGroup, kWidth = P::kWidth;
  // Each store of sums takes a turn from the multipliers, so patches are as deep as will fit.
  static constexpr int kGroups = (kRegisters - 8) / P::kVectors, kRows = kGroups * kGroup;
  // Patches up to this wide skip their empty vectors, where those are wide enough to matter.
  static constexpr Index kNarrow = kVectorBytes == 64 ? 3 * kWidth / 4 : 0;
  using Held = Bytes[kGroups][P::kVectors];

  template <int Locality>
  static FASTGEMM_INLINE void prefetch(const Byte* group, Index stride) {
    FASTGEMM_UNROLL
    for (int i = 0; i < kGroup * ((kWidth + 63) / 64); ++i)
      __builtin_prefetch(group + i % kGroup * stride + i / kGroup * 64, 0, Locality);
  }

  template <int Group = 0>
  static FASTGEMM_INLINE void add_lanes(Sum* sums, const Bytes* few, const Held& v) {
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i)
      sums[i] = Dot::template add_lane<Group % 4, Unsigned>(sums[i], few[Group / 4], v[Group][i]);
    if constexpr (Group + 1 < kGroups) add_lanes<Group + 1>(sums, few, v);
  }

  static FASTGEMM_INLINE void add_row(const Byte* row, const Held& v, Sum* work) {
    Sum sums[] = {work[0], work[1], work[2], work[3]};
    if constexpr (Dot::kHasLanes) {
      const Bytes lanes[] = {load(row), load(row + kVectorBytes)};
      add_lanes(sums, lanes, v);
    } else {
      FASTGEMM_UNROLL
      for (int g = 0; g < kGroups; ++g)
        P::add(sums, repeat_group<Dot>(row + g * kGroup * kElement), v[g]);
    }
    store_each<4>(work, sums);
  }

  static FASTGEMM_INLINE void add_narrow_row(const Byte* row, const Held& v, Index bytes,
                                             Sum* work) {
    Bytes factors[kGroups];
    FASTGEMM_UNROLL
    for (int g = 0; g < kGroups; ++g) factors[g] = repeat_group<Dot>(row + g * kGroup * kElement);
    FASTGEMM_UNROLL
    for (int i = 0; i < 3; ++i) {
      if (i > 0 && bytes <= i * kWidth / 4) return;
      Sum sum = work[i];
      FASTGEMM_UNROLL
      for (int g = 0; g < kGroups; ++g) add_either<Dot, Unsigned>(&sum, factors[g], v[g][i]);
      work[i] = sum;
    }
  }

  // An Edge has only `rows` rows of `bytes` bytes.
  template <bool Edge, int Locality, bool Narrow = false>
  static FASTGEMM_INLINE void add_patch(const FewVectors& few, const Byte* b, Index stride,
                                        Index rows, Index bytes, const Byte* fetch, Sum* work) {
    if (few.count <= 0) __builtin_unreachable();
    if constexpr (Edge && kNarrow != 0 && !Narrow) {
      if (bytes <= kNarrow)
        return add_patch<true, Locality, true>(few, b, stride, rows, bytes, fetch, work);
    }
    Held v;
    // Prefetches take turns with the rows, because a burst of them gets dropped.
    int unfetched = kVectorBytes > 16 ? kGroups : 0;
    FASTGEMM_UNROLL
    for (int g = 0; g < kGroups; ++g, b += kGroup * stride) {
      b = opaque(b);
      P::template load_group<Edge, Narrow>(
          v[g], [&](int i) { return b + i * stride; }, rows - g * kGroup, bytes);
    }
    const auto fetch_group = [&]() __attribute__((always_inline)) {
      prefetch<Locality>(fetch, stride);
      fetch += kGroup * stride;
    };
    const Byte* row = few.data;
    for (Index left = few.count; left > 0; --left, work += 4, row += few.stride) {
      if constexpr (Narrow)
        add_narrow_row(row, v, bytes, work);
      else
        add_row(row, v, work);
      // Dozens of rows are more streams than the hardware follows.
      if (kVectorBytes == 64) __builtin_prefetch(row + 96);
      if (unfetched == 0) continue;
      fetch_group();
      --unfetched;
    }
    for (; unfetched != 0; --unfetched) fetch_group();
  }

  template <int Locality>
  static __attribute__((noinline, aligned(kHotAlignment))) void add_strip(const SweepJob& shared,
                                                                          Columns columns,
                                                                          Sum* strip) {
    const SweepJob job = shared;  // a local that the stores cannot alias
    // The strips are too narrow for the hardware's prefetcher. From a cache it is enough to fetch
    // a little further along the same rows; memory needs the time that a whole strip takes.
    constexpr Index kAhead = 5 * at_least(kWidth, 64) / 2;
    const Index width = columns.end - columns.begin, stride = job.b_stride;
    const bool along = job.home != Home::kMemory && width >= 4 * kWidth;
    const Index turn = along ? columns.end - kAhead : 0;
    const Index down = at_least(kRows, 4) * stride *
                       (job.home == Home::kMemory && job.few.count < 16 ? 2 : 1),
                below = down + (along ? kAhead - width : 63);
    for (Index k = 0; k < job.depth; k += kRows) {
      const FewVectors few{job.few.data + k * kElement, job.few.stride, job.few.count, nullptr, 0};
      Sum* work = strip;
      // Each patch fetches the lines that it ends in, which leaves those that the first starts in.
      const Byte* first = job.b + k * stride + columns.begin;
      if (kVectorBytes > 16 && !along && ((stride | reinterpret_cast<Index>(first)) & 63) != 0) {
        for (int r = 0; r < kRows; ++r) __builtin_prefetch(first + down + r * stride, 0, Locality);
      }
      for_each_patch<kWidth>(columns, k + kRows <= job.depth,
                             [&](auto edge, Index at, Index bytes) __attribute__((always_inline)) {
                               const Byte* b = job.b + k * job.b_stride + at;
                               add_patch<edge.kValue, Locality>(
                                   few, b, job.b_stride, job.depth - k, bytes,
                                   b + (at < turn ? kAhead : below), work);
                               work += 4 * few.count;
                             });
    }
  }

  static void run(const SweepJob& job) {
    // With few rows, L1 must also hold the long pieces of b that are on their way.
    const Index room = at_most(at_least<Index>(job.few.count + 1, 8) << 10, kCachedStripBytes);
    // Rows a multiple of 2048 apart share two sets of L1, and would push each other out.
    const auto add = kVectorBytes > 16 && job.home == Home::kMemory && job.b_stride % 2048 == 0
                         ? add_strip<2>
                         : add_strip<3>;
    for_each_strip<Dot, true, kNarrow>(
        job, job.few.count, room,
        [&](const Columns& columns, Sum* strip) { add(job, columns, strip); });
  }
};

struct Sweep {
  template <class Dot, bool Unsigned, bool Flip>
  static void run(const SweepJob& job) {
    if constexpr (kSweepsBySign<Dot> && Unsigned != Dot::kUnsignedRows) {
      if (job.row_offsets != nullptr)
        return Stream<Dot, Unsigned, Flip, 1, Extra::kRowOffsets>::run(job);
    } else if constexpr (!kSweepsBySign<Dot> && Unsigned) {
      if (job.few.count == 2 && job.few.addend != 0 && job.few.addend <= INT8_MAX)
        return Stream<Dot, Unsigned, Flip, 1, Extra::kAddend>::run(job);
    }
    if (job.few.count == 1) return Stream<Dot, Unsigned, Flip, 1>::run(job);
    if (job.few.count == 2) return Stream<Dot, Unsigned, Flip, 2>::run(job);
    Sweeper<Dot, Unsigned, Flip>::run(job);
  }
};

}  // namespace
}  // namespace fastgemm
