// Products of a few vectors with a matrix that is read once, and so not worth packing.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"

namespace fastgemm {
namespace {

constexpr int kSweepRows = 8;

// One vector's width of kSweepRows rows, of which an Edge has only `rows` rows of `bytes` bytes.
template <class Dot, int Few, bool Edge>
FASTGEMM_INLINE void sweep_patch(const SweepJob& job, const Bytes (&few)[Few][kSweepRows / Dot::kGroup], const Byte* b, Byte* target, Index rows, Index bytes) {
  using Sum = typename Dot::Sum;
  constexpr int kGroup = Dot::kGroup, kSums = kGroup * Dot::kSums;
  const Bytes flips = Edge ? splat<Bytes>(job.flip) & first_bytes_mask(bytes) : splat<Bytes>(job.flip);
  Bytes v[kSweepRows];
  FASTGEMM_UNROLL
  for (int k = 0; k < kSweepRows; ++k) {
    const Byte* row = b + k * job.b_stride;
    v[k] = Edge && k >= rows ? Bytes{} : flipped<Dot::kElement>(Edge ? load_first(row, bytes) : load(row), flips);
  }
  FASTGEMM_UNROLL
  for (int k = 0; k < kSweepRows; k += kGroup) interleave<kGroup>(v + k);
  FASTGEMM_UNROLL
  for (int f = 0; f < Few; ++f) {
    Byte* at = target + f * job.sums_stride;
    Sum sums[kSums];
    FASTGEMM_UNROLL
    for (int s = 0; s < kSums; ++s) sums[s] = load<Sum>(at + s * kVectorBytes);
    FASTGEMM_UNROLL
    for (int k = 0; k < kSweepRows; ++k) Dot::add(sums + k % kGroup * Dot::kSums, few[f][k / kGroup], v[k]);
    FASTGEMM_UNROLL
    for (int s = 0; s < kSums; ++s) store(at + s * kVectorBytes, sums[s]);
  }
}

template <class Dot, int Few = kMaxFew>
void sweep(const SweepJob& __restrict job) {
  if constexpr (Few > 1) {
    if (job.few.count < Few) return sweep<Dot, Few - 1>(job);
  }
  constexpr int kElement = Dot::kElement;
  const Index width = job.columns * kElement;
  for (Index k = 0; k < job.depth; k += kSweepRows) {
    Bytes few[Few][kSweepRows / Dot::kGroup];
    FASTGEMM_UNROLL
    for (int f = 0; f < Few; ++f) {
      FASTGEMM_UNROLL
      for (int g = 0; g < kSweepRows / Dot::kGroup; ++g) {
        few[f][g] = repeat_group<Dot>(job.few.data + f * job.few.stride + (k + g * Dot::kGroup) * kElement);
      }
    }
    const Byte* b = job.b + k * job.b_stride;
    Index at = 0;
    if (k + kSweepRows <= job.depth) {
      for (; at + kVectorBytes <= width; at += kVectorBytes) {
        sweep_patch<Dot, Few, false>(job, few, b + at, job.sums + at * (4 / kElement), 0, 0);
      }
    }
    for (; at < width; at += kVectorBytes) {
      sweep_patch<Dot, Few, true>(job, few, b + at, job.sums + at * (4 / kElement), job.depth - k,
                                  at_most<Index>(width - at, kVectorBytes));
    }
  }
}

template <class Dot, int Few = kMaxFew>
void dots(const DotsJob& __restrict job) {
  if constexpr (Few > 1) {
    if (job.few.count < Few) return dots<Dot, Few - 1>(job);
  }
  const Index bytes = job.many.length * Dot::kElement;
  const Index last = (bytes - 1) / kVectorBytes * kVectorBytes;
  // Zeros in `few` would not cancel a NaN that lies past the end of a row.
  const Bytes last_mask = first_bytes_mask(bytes - last);
  const auto flips = splat<Bytes>(job.flip);
  for (Index row = 0; row < job.rows; row += kRowBundle) {
    typename Dot::Sum sums[Few][kRowBundle] = {};
    const auto step = [&](Index at, auto prepare) __attribute__((always_inline)) {
      FASTGEMM_UNROLL
      for (int r = 0; r < kRowBundle; ++r) {
        const Bytes many = prepare(load(job.many.pointers[row + r] + at));
        FASTGEMM_UNROLL
        for (int f = 0; f < Few; ++f) add_anywhere<Dot>(sums[f][r], many, load(job.few.data + f * job.few.stride + at));
      }
    };
    const auto flip = [&](Bytes x) { return flipped<Dot::kElement>(x, flips); };
    if (job.flip != 0) {
      for (Index at = 0; at < last; at += kVectorBytes) step(at, flip);
    } else {
      for (Index at = 0; at < last; at += kVectorBytes) step(at, [](Bytes x) { return x; });
    }
    step(last, [&](Bytes x) { return flip(x) & last_mask; });
    FASTGEMM_UNROLL
    for (int f = 0; f < Few; ++f) fold_bundle_into(job.sums + f * job.sums_stride + row * 4, sums[f], kAdd);
  }
}

}  // namespace
}  // namespace fastgemm
