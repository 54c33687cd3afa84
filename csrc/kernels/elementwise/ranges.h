// Finds the ranges of float32 rows or columns, and the scales and zero points that cover them.
#pragma once

#include "kernels/simd/shuffle.h"

namespace fastgemm {
namespace {

constexpr std::int32_t kMagnitudeBits = 0x7FFFFFFF, kInfinityBits = 0x7F800000;

// As integers, positive floats sort by signed value and negative ones by unsigned value,
// with infinity and NaN last in both.
inline void measure_rows(RowTable table, Index rows, Ranges ranges) {
  const Index bytes = table.length * 4, last = (bytes - 1) / kVectorBytes * kVectorBytes;
  const Bytes last_mask = first_bytes_mask(bytes - last);
  for (Index row = 0; row < rows; row += kRowBundle) {
    Ints highest[kRowBundle];
    Unsigneds lowest[kRowBundle];
    FASTGEMM_UNROLL
    for (int r = 0; r < kRowBundle; ++r) {
      highest[r] = Ints(load(table.pointers[row + r] + last) & last_mask);
      lowest[r] = Unsigneds(highest[r]);
    }
    for (Index at = 0; at < last; at += kVectorBytes) {
      FASTGEMM_UNROLL
      for (int r = 0; r < kRowBundle; ++r) {
        const Bytes x = loaded_once(load(table.pointers[row + r] + at));
        highest[r] = at_least(highest[r], Ints(x));
        lowest[r] = at_least(lowest[r], Unsigneds(x));
      }
    }
    fold_bundle_into(ranges.highest + row, highest, kLarger);
    fold_bundle_into(ranges.lowest + row, lowest, kLarger);
  }
}

inline void measure_columns(const Byte* x, Index stride, Index rows, Index columns, Ranges ranges) {
  for (Index row = 0; row < rows; row += kRowBundle) {
    const Byte* bundle[kRowBundle];
    FASTGEMM_UNROLL
    for (int r = 0; r < kRowBundle; ++r) bundle[r] = x + at_most(row + r, rows - 1) * stride;
    const auto step = [&](Index column, auto read) FASTGEMM_INLINED {
      auto highest = load<Ints>(ranges.highest + column);
      auto lowest = load<Unsigneds>(ranges.lowest + column);
      FASTGEMM_UNROLL
      for (const Byte* first : bundle) {
        if (kTraits.prefetches) __builtin_prefetch(first + column * 4 + kRowBundle * stride);
        const Bytes v = loaded_once(read(first + column * 4));
        highest = at_least(highest, Ints(v));
        lowest = at_least(lowest, Unsigneds(v));
      }
      store(ranges.highest + column, highest);
      store(ranges.lowest + column, lowest);
    };
    Index column = 0;
    for (; column + kLanes <= columns; column += kLanes)
      step(column, [](const Byte* p) { return load(p); });
    if (column < columns)
      step(column, [&](const Byte* p) { return load_first(p, (columns - column) * 4); });
  }
}

inline void choose_scales(Index rows, Ranges ranges, ScaleRule rule) {
  for (Index row = 0; row < rows; row += kLanes) {
    const Ints above = load<Ints>(ranges.highest + row), lowest = load<Ints>(ranges.lowest + row);
    const Ints below = lowest & (lowest >> 31) & kMagnitudeBits;
    const Ints finite = at_least(above, below) < kInfinityBits;
    const bool symmetric = rule == ScaleRule::kSymmetric;
    const Floats range = symmetric ? Floats(at_least(above, below)) : Floats(above) + Floats(below);
    // Halving is exact, and keeps the widest ranges from overflowing.
    const Ints fits = Ints(range) < kInfinityBits;
    Floats scale = (fits != 0 ? range : Floats(above) * 0.5F + Floats(below) * 0.5F) /
                   (fits != 0 ? splat<Floats>(symmetric ? 127.0F : 255.0F) : splat<Floats>(127.5F));
    scale = (finite & (Ints(range) != 0)) != 0 ? at_least(scale, splat<Floats>(0x1p-126F))
                                               : splat<Floats>(1.0F);
    const Ints zero =
        symmetric ? splat<Ints>(128) : round_to_int(Floats(below & finite) / scale, Ints{});
    store(ranges.zero_point + row, zero);
    if (rule == ScaleRule::kAsymmetric)
      store(ranges.reciprocal + row, 1.0F / scale);
    else
      scale = at_most(scale,
                      0x1.fffffcp127F / to_floats(at_least(symmetric ? Ints{} : zero, 255 - zero)));
    store(ranges.scale + row, finite != 0 ? scale : splat<Floats>(__builtin_nanf("")));
  }
}

}  // namespace
}  // namespace fastgemm
