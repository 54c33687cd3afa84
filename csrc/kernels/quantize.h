// From float32 to 8 bits: with given scales, and with scales found for each row.
#pragma once

#include "kernels/shuffle.h"
#include "kernels/stages.h"

namespace fastgemm {
namespace {

constexpr std::int32_t kMagnitudeBits = 0x7FFFFFFF, kInfinityBits = 0x7F800000;

template <bool Varies>
bool quantize_with(const QuantizeJob& shared, int least, int greatest) {
  const QuantizeJob job = shared;  // a local that the stores cannot alias
  // Signed results are worked as unsigned ones and flipped.
  const int lift = least < 0 ? 128 : 0;
  const auto low = splat<Bytes>(Byte(least + lift)), high = splat<Bytes>(Byte(greatest + lift));
  const auto flips = splat<Bytes>(Byte(lift));
  const auto scale = splat<Floats>(*job.scales);
  const auto zero_point = splat<Ints>(*job.zero_points);
  Ints largest{};
  const auto step = [&](Index at, Index count) __attribute__((always_inline)) {
    Ints v[4] = {};
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i * kLanes >= count) break;
      const Index first = at + i * kLanes, left = count - i * kLanes;
      if (i * kVectorBytes % 64 == 0) __builtin_prefetch(job.x + first * 4 + 4096);
      const auto x = Floats(left >= kLanes ? load(job.x + first * 4)
                                           : load_first(job.x + first * 4, left * 4));
      largest = at_least(largest, Ints(x) & kMagnitudeBits);
      v[i] = round_to_int(x / (Varies ? load<Floats>(job.scales + first) : scale),
                          (Varies ? load<Ints>(job.zero_points + first) : zero_point) + lift);
    }
    const Bytes q = gather_dealt<4>(at_least(at_most(to_bytes<true>(v), high), low) ^ flips);
    store_vectors<1>(job.out + at, &q, count);
  };
  Index at = 0;
  for (; at + kVectorBytes <= job.count; at += kVectorBytes) step(at, kVectorBytes);
  if (at < job.count) step(at, job.count - at);
  const auto larger = [](Ints x, Ints y) { return at_least(x, y); };
  const Ints worst = fold_blocks(largest, larger);
  return at_least<int>(at_least<int>(worst[0], worst[1]), at_least<int>(worst[2], worst[3])) <
         kInfinityBits;
}

inline bool quantize(const QuantizeJob& job, int low, int high) {
  return (job.varies ? quantize_with<true> : quantize_with<false>)(job, low, high);
}

// As integers, positive floats sort by signed value and negative ones by unsigned value,
// with infinity and NaN last in both.
inline void measure_rows(RowTable table, Index rows, RowScales scales) {
  const Index bytes = table.length * 4, last = (bytes - 1) / kVectorBytes * kVectorBytes;
  const Bytes last_mask = first_bytes_mask(bytes - last);
  const auto larger = [](auto x, auto y) { return at_least(x, y); };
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
        Bytes x = load(table.pointers[row + r] + at);
        if (kVectorBytes > 16) keep_in_register(x);  // or GCC loads it once for each use
        highest[r] = larger(highest[r], Ints(x));
        lowest[r] = larger(lowest[r], Unsigneds(x));
      }
    }
    fold_bundle_into(scales.highest + row, highest, larger);
    fold_bundle_into(scales.lowest + row, lowest, larger);
  }
}

inline void measure_columns(const Byte* x, Index stride, Index rows, Index columns,
                            RowScales scales) {
  for (Index row = 0; row < rows; row += kRowBundle) {
    const Byte* bundle[kRowBundle];
    FASTGEMM_UNROLL
    for (int r = 0; r < kRowBundle; ++r) bundle[r] = x + at_most(row + r, rows - 1) * stride;
    const auto step = [&](Index column, auto read) __attribute__((always_inline)) {
      auto highest = load<Ints>(scales.highest + column);
      auto lowest = load<Unsigneds>(scales.lowest + column);
      FASTGEMM_UNROLL
      for (const Byte* first : bundle) {
        if (kVectorBytes > 16) __builtin_prefetch(first + column * 4 + kRowBundle * stride);
        Bytes v = read(first + column * 4);
        if (kVectorBytes > 16) keep_in_register(v);  // or GCC loads it once for each use
        highest = at_least(highest, Ints(v));
        lowest = at_least(lowest, Unsigneds(v));
      }
      store(scales.highest + column, highest);
      store(scales.lowest + column, lowest);
    };
    Index column = 0;
    for (; column + kLanes <= columns; column += kLanes)
      step(column, [](const Byte* p) { return load(p); });
    if (column < columns)
      step(column, [&](const Byte* p) { return load_first(p, (columns - column) * 4); });
  }
}

inline void choose_scales(Index rows, RowScales scales) {
  for (Index row = 0; row < rows; row += kLanes) {
    const Ints above = load<Ints>(scales.highest + row), lowest = load<Ints>(scales.lowest + row);
    const Ints below = lowest & (lowest >> 31) & kMagnitudeBits;
    const Ints finite = at_least(above, below) < kInfinityBits;
    const Floats range = Floats(above) + Floats(below);
    // Halving is exact, and keeps the widest ranges from overflowing.
    const Ints fits = Ints(range) < kInfinityBits;
    Floats scale = (fits != 0 ? range : Floats(above) * 0.5F + Floats(below) * 0.5F) /
                   (fits != 0 ? splat<Floats>(255.0F) : splat<Floats>(127.5F));
    scale = (finite & (Ints(range) != 0)) != 0 ? at_least(scale, splat<Floats>(0x1p-126F))
                                               : splat<Floats>(1.0F);
    store(scales.zero_point + row, round_to_int(Floats(below & finite) / scale, Ints{}));
    store(scales.reciprocal + row, 1.0F / scale);
    store(scales.scale + row, finite != 0 ? scale : splat<Floats>(__builtin_nanf("")));
  }
}

// The last vector of bytes in each row takes LastVectors vectors of floats.
template <bool Unsigned, int LastVectors = 4>
void quantize_rows_to(RowTable table, Index rows, RowScales scales, Byte* out, Index stride,
                      Index ahead) {
  const Index last = (table.length - 1) / kVectorBytes * kVectorBytes;
  if constexpr (LastVectors > 1) {
    if (table.length - last <= (LastVectors - 1) * kLanes) {
      return quantize_rows_to<Unsigned, LastVectors - 1>(table, rows, scales, out, stride, ahead);
    }
  }
  for (Index row = 0; row < rows; ++row, out += stride) {
    const Byte* x = table.pointers[row];
    const auto reciprocal = splat<Floats>(scales.reciprocal[row]);
    const auto zero_point =
        splat<Shorts>(static_cast<std::int16_t>(scales.zero_point[row] - (Unsigned ? 0 : 128)));
    const auto step = [&](Index at, int vectors) __attribute__((always_inline)) {
      FASTGEMM_UNROLL
      for (int i = 0; i < vectors * kVectorBytes; i += 64)
        __builtin_prefetch(x + ahead + at * 4 + i);
      Ints v[4];
      FASTGEMM_UNROLL
      for (int i = 0; i < 4; ++i)
        v[i] = i < vectors ? Ints(load<Floats>(x + (at + i * kLanes) * 4) * reciprocal)
                           : v[i % 2 % vectors];
      // A finite row stays within a few hundred.
      store(out + at,
            gather_dealt<4>(Bytes(to_bytes<Unsigned, Left::kRoundingFloats>(v, zero_point))));
    };
    for (Index at = 0; at < last; at += kVectorBytes) step(at, 4);
    step(last, LastVectors);
  }
}

inline void quantize_rows(RowTable table, Index rows, RowScales scales, bool to_unsigned, Byte* out,
                          Index stride, Index ahead) {
  (to_unsigned ? quantize_rows_to<true> : quantize_rows_to<false>)(table, rows, scales, out, stride,
                                                                   ahead);
}

}  // namespace
}  // namespace fastgemm
