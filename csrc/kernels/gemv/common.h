// What both layouts of GEMV share: preparing the vectors, and the ways to read the matrix.
#pragma once

#include "kernels/simd/dot.h"
#include "kernels/simd/shuffle.h"

namespace fastgemm {
namespace {

template <class Dot>
std::int32_t copy_and_sum(const Byte* source, Index count, Reading reading, Byte* target) {
  const auto ones = splat<Bytes>(Byte{1}), flips = splat<Bytes>(Byte(reading.flip ? 0x80 : 0));
  const auto to_signed = splat<Bytes>(Byte(reading.is_unsigned ? 0x80 : 0));
  Ints sums[kRowBundle] = {};
  const auto step = [&](Index at, Bytes x, Bytes counted) FASTGEMM_INLINED {
    store(target + at, x);
    Ints sum{};
    add_anywhere<Dot>(sum, counted, x ^ to_signed);
    sums[0] += sum;
  };
  Index at = 0;
  for (; at + kVectorBytes <= count; at += kVectorBytes) step(at, load(source + at) ^ flips, ones);
  if (at < count) {
    const Bytes mask = first_bytes_mask(count - at);
    step(at, (load_first(source + at, count - at) ^ flips) & mask, ones & mask);
  }
  return fold_bundle(sums, kAdd)[0] + (reading.is_unsigned ? 128 * static_cast<int>(count) : 0);
}

// How far apart to take `ways` of `count` rows. An odd number spreads them over the cache's sets.
constexpr Index odd_spacing(Index count, int ways) {
  return at_least<Index>((count / ways - 1) | 1, 1);
}

// Runs the Gemv that is compiled for the way that the job reads its matrix.
template <template <class, bool, bool> class Gemv, class Dot, class Job>
void run_gemv(const Job& job) {
  if constexpr (Dot::kElement == 1) {
    if (job.reading.is_unsigned)
      return job.reading.flip ? Gemv<Dot, true, true>::run(job) : Gemv<Dot, true, false>::run(job);
    if (job.reading.flip) return Gemv<Dot, false, true>::run(job);
  }
  Gemv<Dot, false, false>::run(job);
}

}  // namespace
}  // namespace fastgemm
