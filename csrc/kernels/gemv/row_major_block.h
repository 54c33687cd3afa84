// GEMV of three to a few dozen vectors with a row-major matrix. Their factors no longer fit the
// registers, so a deep cell of the matrix stays there, and each vector's sums pass by it through
// L1.
#pragma once

#include "kernels/gemv/strips.h"

namespace fastgemm {
namespace {

template <class Dot, bool Unsigned, bool Flip>
struct RowMajorBlockGemv {
  using Sum = typename Dot::Sum;
  using C = Cell<Dot, Unsigned, Flip>;
  static constexpr int kElement = Dot::kElement, kDepth = Dot::kDepth, kWidth = C::kWidth;
  // Each store of sums takes an issue slot from the multipliers, so cells are as deep as will fit.
  static constexpr int kSteps = (kRegisters - 8) / C::kVectors, kRows = kSteps * kDepth;
  using Held = Bytes[kSteps][C::kVectors];

  template <int Step = 0>
  static FASTGEMM_INLINE void add_lanes(Sum* sums, const Bytes* factors, const Held& held) {
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i)
      sums[i] =
          Dot::template add_lane<Step % 4, Unsigned>(sums[i], factors[Step / 4], held[Step][i]);
    if constexpr (Step + 1 < kSteps) add_lanes<Step + 1>(sums, factors, held);
  }

  static FASTGEMM_INLINE void add_vector(const Byte* vector, const Held& held, Sum* work) {
    Sum sums[] = {work[0], work[1], work[2], work[3]};
    if constexpr (Dot::kHasLanes) {
      const Bytes factors[] = {load(vector), load(vector + kVectorBytes)};
      add_lanes(sums, factors, held);
    } else {
      FASTGEMM_UNROLL
      for (int s = 0; s < kSteps; ++s)
        C::add(sums, broadcast<Dot>(vector + s * kDepth * kElement), held[s]);
    }
    store_each<4>(work, sums);
  }

  // The cell at row k and byte `at`, which an Edge has only in part. Prefetches the one `ahead`.
  template <bool Edge, int Locality>
  static FASTGEMM_INLINE void add_cell(const RowMajorJob& job, Index k, Index at, Index bytes,
                                       Index ahead, Sum* work) {
    if (job.count <= 0) __builtin_unreachable();
    const Index stride = job.stride;
    const Byte *row = job.matrix + k * stride + at, *next = row + ahead;
    Held held;
    FASTGEMM_UNROLL
    for (int s = 0; s < kSteps; ++s, row += kDepth * stride) {
      row = opaque(row);
      C::template load_step<Edge>(
          held[s], [&](int i) { return row + i * stride; }, job.depth - k - s * kDepth, bytes);
    }
    // Prefetches take turns with the vectors, because the CPU drops a burst of them.
    int steps_to_fetch = kTraits.prefetches ? kSteps : 0;
    const auto prefetch_step = [&]() FASTGEMM_INLINED {
      FASTGEMM_UNROLL
      for (int i = 0; i < kDepth * ((kWidth + 63) / 64); ++i)
        __builtin_prefetch(next + i % kDepth * stride + i / kDepth * 64, 0, Locality);
      next += kDepth * stride;
      --steps_to_fetch;
    };
    const Byte* vector = job.vectors + k * kElement;
    for (Index left = job.count; left > 0; --left, work += 4, vector += job.vector_stride) {
      add_vector(vector, held, work);
      // Dozens of vectors are more streams than the hardware's prefetcher follows.
      if (kTraits.outruns_memory) __builtin_prefetch(vector + 96);
      if (steps_to_fetch != 0) prefetch_step();
    }
    for (Index left = steps_to_fetch; left != 0; --left) prefetch_step();
  }

  template <int Locality>
  static __attribute__((noinline)) void add_strip(const RowMajorJob& shared, Columns columns,
                                                  Sum* strip) {
    const RowMajorJob job = shared;
    // Strips are too narrow for the hardware's prefetcher. From a cache it is enough to fetch a
    // little further along the same rows. Memory takes longer, so there the rows below are fetched.
    constexpr Index kAlong = 5 * at_least(kWidth, 64) / 2;
    const Index width = columns.end - columns.begin, stride = job.stride;
    const bool along = !job.in_memory && width >= 4 * kWidth;
    const Index turn = along ? columns.end - kAlong : 0;
    const Index down = at_least(kRows, 4) * stride * (job.in_memory && job.count < 16 ? 2 : 1),
                below = down + (along ? kAlong - width : 63);
    for (Index k = 0; k < job.depth; k += kRows) {
      // Each cell fetches the lines that it ends in, which leaves out those that the first starts
      // in.
      const Byte* first = job.matrix + k * stride + columns.begin;
      if (kTraits.prefetches && !along && ((stride | reinterpret_cast<Index>(first)) & 63) != 0) {
        for (int r = 0; r < kRows; ++r) __builtin_prefetch(first + down + r * stride, 0, Locality);
      }
      Sum* work = strip;
      for_each_cell<kWidth>(columns, k + kRows <= job.depth,
                            [&](auto edge, Index at, Index bytes) FASTGEMM_INLINED {
                              add_cell<decltype(edge)::kValue, Locality>(
                                  job, k, at, bytes, at < turn ? kAlong : below, work);
                              work += 4 * job.count;
                            });
    }
  }

  static void run(const RowMajorJob& job) {
    // With few vectors, L1 must also hold the long pieces of the matrix that are on their way.
    const Index room = at_most(at_least<Index>(job.count + 1, 8) << 10, job.strip_bytes);
    // Rows a multiple of 2048 bytes apart share two sets of L1, so they are fetched only into L2.
    const bool collides = kTraits.prefetches && job.in_memory && job.stride % 2048 == 0;
    for_each_strip<Dot>(job, job.count, room, [&](const Columns& columns, Sum* strip) {
      (collides ? add_strip<2> : add_strip<3>)(job, columns, strip);
    });
  }
};

}  // namespace
}  // namespace fastgemm
