// Packs the rows of an 8-bit left operand for the tiles that need that, and sums them for the term
// of the right operand's zero point.
#pragma once

#include "kernels/simd/dot.h"
#include "kernels/simd/shuffle.h"

namespace fastgemm {
namespace {

// A layout stores one vector from each row of a bundle, `at` elements into the rows.
struct PlainRows {
  static constexpr int kPackedBytes = 0;
  static constexpr bool kTileFlips = false;

  static FASTGEMM_INLINE void store_bundle(Byte* bundle, Index stride, Index at, const Bytes* v) {
    FASTGEMM_UNROLL
    for (int r = 0; r < kRowBundle; ++r) store(bundle + r * stride + at, v[r]);
  }
};

// For tiles that have a register and an execution port to spare, and so flip rows at no cost.
struct UnflippedRows : PlainRows {
  static constexpr bool kTileFlips = true;
};

// Short rows are a single segment that fits one vector, which spares them both loops.
template <class Loop, class Dot, bool Store, bool Sum, bool Short = false>
void pack_rows_as(const PackRowsJob& shared) {
  if constexpr (kLaneBundles > 1 && !Short) {
    if (shared.source.segments == 1 && shared.source.length <= kVectorBytes)
      return pack_rows_as<Loop, Dot, Store, Sum, true>(shared);
  }
  const PackRowsJob job = shared;
  const RowTable& source = job.source;
  const Index padded = round_up(source.length, Loop::kDepthStep);
  const Index last = Short ? 0 : (source.length - 1) / kVectorBytes * kVectorBytes;
  const auto flips = splat<Bytes>(job.flip), ones = splat<Bytes>(Byte{1});
  const Bytes last_ones = ones & first_bytes_mask(source.length - last);
  const auto pack_bundle = [&](Index row) FASTGEMM_INLINED {
    Ints sums[kRowBundle] = {};
    for (Index segment = 0; segment < (Short ? 1 : source.segments); ++segment) {
      const Byte* rows[kRowBundle];
      FASTGEMM_UNROLL
      for (int r = 0; r < kRowBundle; ++r)
        rows[r] = source.pointers[segment * source.pitch + row + r];
      const auto step = [&](Index at, Bytes counted) FASTGEMM_INLINED {
        Bytes v[kRowBundle];
        FASTGEMM_UNROLL
        for (int r = 0; r < kRowBundle; ++r) {
          v[r] = Store || Loop::Rows::kTileFlips ? load(rows[r] + at) ^ flips : load(rows[r] + at);
          if constexpr (Sum) add_anywhere<Dot>(sums[r], v[r], counted);
        }
        if constexpr (Store) {
          Loop::Rows::store_bundle(job.packed + row * job.packed_stride, job.packed_stride,
                                   segment * padded + at, v);
        }
      };
      for (Index at = 0; at < last; at += kVectorBytes) step(at, ones);
      step(last, last_ones);
    }
    return fold_within_blocks(sums, kAdd);
  };
  for (Index row = 0; row < job.rows; row += kLanes) {
    Ints sums[kLaneBundles] = {};
    FASTGEMM_UNROLL
    for (int i = 0; i < kLaneBundles; ++i) {
      if (row + i * kRowBundle < job.rows) sums[i] = pack_bundle(row + i * kRowBundle);
    }
    if constexpr (Sum)
      store(job.sums + row, load<Ints>(job.sums + row) + join_bundles(sums, kAdd) * job.factor);
  }
}

template <class Loop, class Dot>
void pack_rows(const PackRowsJob& job) {
  if (job.packed == nullptr) return pack_rows_as<Loop, Dot, false, true>(job);
  if (job.sums == nullptr) return pack_rows_as<Loop, Dot, true, false>(job);
  pack_rows_as<Loop, Dot, true, true>(job);
}

}  // namespace
}  // namespace fastgemm
