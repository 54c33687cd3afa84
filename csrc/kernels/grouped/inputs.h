// Quantizes float32 rows to int8 in blocks of 32, each with its own scale.
#pragma once

#include "kernels/elementwise/ranges.h"
#include "kernels/output/writers.h"

namespace fastgemm {
namespace {

// An integer sum that starts from the bits of this float becomes a float by one subtraction, which
// costs Arm cores half of what a conversion does. Sums must stay within 2**22 of their start.
constexpr float kSumBase = 0x1.8p23F;
constexpr std::int32_t kSumBaseBits = 0x4B400000;

// One step of one row, or of a pair of rows that alternate every eight bytes. The inputs of a
// product are [step][row] of these.
template <int Step, int Rows>
struct InputStep {
  // Narrow vectors load their numbers ready repeated, because a broadcast would take an ALU slot.
  static constexpr int kCopies = kVectorBytes == kBlockBytes ? kLanes : 1;

  Byte codes[Step * Rows];
  std::int32_t start[kCopies];  // kSumBaseBits - zero * the sum of the codes
  float scale[kCopies];         // NaN if the block is not finite
  float sum[kCopies];           // of the codes

  template <class Vector, class T>
  static FASTGEMM_INLINE Vector spread(const T (&copies)[kCopies]) {
    if constexpr (kCopies == 1)
      return splat<Vector>(copies[0]);
    else
      return load<Vector>(copies);
  }

  FASTGEMM_INLINE void set(int row, const Byte* values, std::int32_t first, float factor,
                           float total) {
    FASTGEMM_UNROLL
    for (int k = 0; Rows > 1 && k < Step; k += 8)
      __builtin_memcpy(codes + k * Rows + row * 8, values + k, 8);
    if (Rows == 1) __builtin_memcpy(codes, values, Step);
    const auto repeat = [&](auto* copies, auto vector) FASTGEMM_INLINED {
      __builtin_memcpy(copies + row * kCopies / Rows, &vector, 4 * kCopies / Rows);
    };
    repeat(start, splat<Ints>(first));
    repeat(scale, splat<Floats>(factor));
    repeat(sum, splat<Floats>(total));
  }
};

// Four blocks go together, so that each horizontal reduction serves them all.
constexpr int kBundleDepth = kRowBundle * kBlockDepth;

template <int Step, int Rows>
FASTGEMM_INLINE void quantize_bundle(const Byte* x, int blocks, int zero, int row,
                                     InputStep<Step, Rows>* target, Index pitch) {
  constexpr int kBlockVectors = kBlockDepth / kLanes, kSteps = kBundleDepth / Step;
  const auto vector = [&](int i) FASTGEMM_INLINED { return load<Floats>(x + i * kVectorBytes); };
  Ints peaks[kRowBundle];
  FASTGEMM_UNROLL
  for (int block = 0; block < kRowBundle; ++block) {
    peaks[block] = Ints(vector(block * kBlockVectors)) & kMagnitudeBits;
    FASTGEMM_UNROLL
    for (int i = 1; i < kBlockVectors; ++i)
      peaks[block] =
          at_least(peaks[block], Ints(vector(block * kBlockVectors + i)) & kMagnitudeBits);
  }
  const Ints peak = fold_bundle(peaks, kLarger);
  const Floats scales = peak < kInfinityBits
                            ? at_least(Floats(peak) / 127.0F, splat<Floats>(0x1p-126F))
                            : splat<Floats>(__builtin_nanf(""));
  const Floats reciprocals = 1.0F / scales;

  Byte codes[kBundleDepth];
  Ints sums[kSteps / kRowBundle][kRowBundle] = {};
  FASTGEMM_UNROLL
  for (int first = 0; first < kBundleDepth / kLanes; first += 4) {
    Ints q[4];
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int at = first + i, step = at * kLanes / Step;
      q[i] = Ints(vector(at) * reciprocals[at / kBlockVectors] + kSumBase) - kSumBaseBits;
      sums[step / kRowBundle][step % kRowBundle] += q[i];
    }
    store(codes + first * kLanes, order_after_narrow(Bytes(to_bytes<false>(q)), 4));
  }
  FASTGEMM_UNROLL
  for (int first = 0; first < kSteps; first += kRowBundle) {
    const Ints total = fold_bundle(sums[first / kRowBundle], kAdd);
    const Ints starts = kSumBaseBits - zero * total;
    const Floats totals = to_floats(total);
    FASTGEMM_UNROLL
    for (int i = 0; i < kRowBundle; ++i) {
      const int step = first + i, block = step * Step / kBlockDepth;
      if (block >= blocks) return;
      target[step * pitch].set(row, codes + step * Step, starts[i], scales[block], totals[i]);
    }
  }
}

// An odd last row fills both places of its pair.
template <int Step, int Rows>
void quantize_inputs(const Matrix& x, Index rows, Index depth, int zero, Byte* inputs) {
  const Index pitch = ceil_div(rows, Rows);
  // Each visit to a row is long enough for the hardware to prefetch, and yet the lines that it
  // writes are still in L1 for the next row.
  constexpr Index kVisit = 8 * kBundleDepth;
  Byte tail[kBundleDepth * 4];
  for (Index first = 0; first < depth; first += kVisit) {
    for (Index row = 0; row < pitch * Rows; ++row) {
      for (Index k = first; k < at_most(first + kVisit, depth); k += kBundleDepth) {
        const Byte* source = x.at(at_most(row, rows - 1), k);
        const Index count = at_most<Index>(depth - k, kBundleDepth);
        if (count < kBundleDepth) {
          __builtin_memset(tail, 0, sizeof tail);
          source = static_cast<Byte*>(__builtin_memcpy(tail, source, count * 4));
        }
        auto* target = reinterpret_cast<InputStep<Step, Rows>*>(inputs) + k / Step * pitch;
        quantize_bundle(source, static_cast<int>(ceil_div(count, kBlockDepth)), zero,
                        static_cast<int>(row % Rows), target + row / Rows, pitch);
      }
    }
  }
}

}  // namespace
}  // namespace fastgemm
