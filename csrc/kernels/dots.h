// Dot products of a few vectors with many that are read once, and so not worth packing.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"

namespace fastgemm {
namespace {

struct Dots {
  template <class Dot, bool Unsigned, bool Flip, int Few = kMaxDotVectors>
  static void run(const DotsJob& shared) {
    if constexpr (Few > 1) {
      if (shared.few.count < Few) return run<Dot, Unsigned, Flip, Few - 1>(shared);
    }
    const DotsJob job = shared;  // a local that the stores cannot alias
    // Enough independent sums to hide the latency of each.
    constexpr int kRows = Few * 8 <= kRegisters / 2 ? 2 * kRowBundle : kRowBundle;
    Index row = 0;
    // Rows that go together lie far apart, so that each continues one long run of memory. Short
    // rows, and Arm's narrow vectors, would lose more in scattering the sums.
    if (kVectorBytes > 16 && job.many.length * Dot::kElement >= 256 && job.rows >= 3 * kRows) {
      const Index spacing = odd_spacing(job.rows, kRows);
      for (; row < spacing; ++row) add_rows<Dot, Unsigned, Flip, Few, kRows>(job, row, spacing);
      row *= kRows;
    }
    for (; row + kRows - kRowBundle < job.rows; row += kRows)
      add_rows<Dot, Unsigned, Flip, Few, kRows>(job, row, 1);
    if (kRows > kRowBundle && row < job.rows)
      add_rows<Dot, Unsigned, Flip, Few, kRowBundle>(job, row, 1);
  }

  template <class Dot, bool Unsigned, bool Flip, int Few, int Rows>
  static FASTGEMM_INLINE void add_rows(const DotsJob& job, Index row, Index spacing) {
    const Index bytes = job.many.length * Dot::kElement, whole = bytes & -kVectorBytes;
    typename Dot::Sum sums[Few][Rows / kRowBundle][kRowBundle] = {};
    const Byte* rows[Rows];
    FASTGEMM_UNROLL
    for (int r = 0; r < Rows; ++r) rows[r] = job.many.pointers[row + r * spacing];
    const auto step = [&](Index at, bool is_last) __attribute__((always_inline)) {
      FASTGEMM_UNROLL
      for (int r = 0; r < Rows; ++r) {
        Bytes many = load(rows[r] + at);
        if constexpr (Flip) many ^= 0x80;
        // Zeros in `few` would not cancel a NaN that lies past the end of a row.
        if (is_last && Dot::kElement == 4) many &= first_bytes_mask(bytes - whole);
        if (Few > 1 && kVectorBytes > 16) keep_in_register(many);
        FASTGEMM_UNROLL
        for (int f = 0; f < Few; ++f) {
          auto& sum = sums[f][r / kRowBundle][r % kRowBundle];
          add_anywhere<Dot, Unsigned>(sum, load(job.few.data + f * job.few.stride + at), many);
        }
      }
    };
    for (Index at = 0; at < whole; at += kVectorBytes) step(at, false);
    if (whole < bytes) step(whole, true);
    FASTGEMM_UNROLL
    for (int i = 0; i < Few * Rows / kRowBundle; ++i) {
      const int f = i % Few, bundle = i / Few;
      Byte* target = job.sums + f * job.sums_stride + (row + bundle * kRowBundle * spacing) * 4;
      if (spacing == 1) {
        fold_bundle_into(target, sums[f][bundle], kAdd);
        continue;
      }
      const auto folded = fold_bundle(sums[f][bundle], kAdd);
      FASTGEMM_UNROLL
      for (int r = 0; r < kRowBundle; ++r, target += spacing * 4)
        store(target, load<decltype(+folded[0])>(target) + folded[r]);
    }
  }
};

template <class Dot>
std::int32_t copy_and_sum(const Byte* source, Index count, Reading reading, Byte* target) {
  const auto ones = splat<Bytes>(Byte{1}), flips = splat<Bytes>(Byte(reading.flip ? 0x80 : 0));
  const auto to_signed = splat<Bytes>(Byte(reading.is_unsigned ? 0x80 : 0));
  Ints sums[kRowBundle] = {};
  const auto step = [&](Index at, Bytes x, Bytes counted) __attribute__((always_inline)) {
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

}  // namespace
}  // namespace fastgemm
