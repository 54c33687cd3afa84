// The vector operations as plain loops. They define what the other files here do in intrinsics.
#pragma once

#include "kernels/simd/traits.h"

constexpr fastgemm::Traits kTraits{.vector_bytes = 16,
                                   .vector_registers = 16,
                                   .many_pointers = true,
                                   .aligns_loads = false,
                                   .prefetches = false,
                                   .outruns_memory = false,
                                   .shifts_bytes = false};

#include "kernels/simd/one_block.h"
#include "kernels/simd/shifts.h"

namespace fastgemm {
namespace {

// Stops the compiler from copying or reloading a value that it should leave where it is.
template <class Vector>
FASTGEMM_INLINE void keep_in_register(Vector& /*x*/) {}

// Bytes past `count` load as zero and are not stored.
FASTGEMM_INLINE Bytes load_first(const Byte* source, Index count) {
  Bytes value{};
  __builtin_memcpy(&value, source, count);
  return value;
}

FASTGEMM_INLINE void store_first(Byte* target, Bytes value, Index count) {
  if (count == kVectorBytes) return store(target, value);
  __builtin_memcpy(target, &value, count);
}

// Byte I of the result comes from x or y in turn, a unit at a time, starting at byte First.
template <int Unit, int First, int... I>
FASTGEMM_INLINE Bytes alternate(Bytes x, Bytes y) {
#if defined(__clang__)
  return __builtin_shufflevector(x, y,
                                 (First + I / (2 * Unit) * Unit + I % Unit + I / Unit % 2 * 16)...);
#else
  return __builtin_shuffle(
      x, y, Bytes{(First + I / (2 * Unit) * Unit + I % Unit + I / Unit % 2 * 16)...});
#endif
}

// Alternates units of x and y within each block.
template <int Unit>
FASTGEMM_INLINE Zipped zip(Bytes x, Bytes y) {
  return {alternate<Unit, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15>(x, y),
          alternate<Unit, 8, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15>(x, y)};
}

// Lane i of the result is lane from[i] of x, or anything if there is no such lane.
FASTGEMM_INLINE Bytes permute_lanes(Bytes x, Ints from) {
  const auto lanes = Ints(x);
  return Bytes(
      Ints{lanes[from[0] & 3], lanes[from[1] & 3], lanes[from[2] & 3], lanes[from[3] & 3]});
}

FASTGEMM_INLINE Floats multiply_add(Floats sum, Floats x, Floats y) { return sum + x * y; }

// The same, but certain to round only once. The product is exact in float64. Rounding twice can
// differ from that only at a tie or among subnormals, and only those take the library's slow fmaf.
FASTGEMM_INLINE Floats fused_multiply_add(Floats sum, Floats x, Floats y) {
  for (int i = 0; i < kLanes; ++i) {
    const double wide = double{x[i]} * y[i] + sum[i];
    const bool is_tie = (load<std::uint64_t>(&wide) & 0x1FFFFFFF) == 0x10000000;
    const bool is_subnormal = __builtin_fabs(wide) < 0x1p-126 && wide != 0;
    sum[i] = is_tie || is_subnormal ? __builtin_fmaf(x[i], y[i], sum[i]) : static_cast<float>(wide);
  }
  return sum;
}

// Byte i of the result is byte index[i], from 0 to 15, of its block of the table.
FASTGEMM_INLINE Bytes look_up(Bytes table, Bytes index) {
  for (int i = 0; i < kVectorBytes; ++i) index[i] = table[index[i]];
  return index;
}

// These three load kLanes narrow numbers, one into each lane. Those of uint16 stay integers, and
// those of int8 may be read as a whole vector.
FASTGEMM_INLINE Floats load_int8_lanes(const Byte* source) {
  const auto* x = reinterpret_cast<const std::int8_t*>(source);
  return to_floats(Ints{x[0], x[1], x[2], x[3]});
}
FASTGEMM_INLINE Ints load_uint16_lanes(const Byte* source) {
  const auto x = [source](int i) { return load<std::uint16_t>(source + 2 * i); };
  return Ints{x(0), x(1), x(2), x(3)};
}
FASTGEMM_INLINE Floats load_float16_lanes(const Byte* source) {
  const Ints half = load_uint16_lanes(source), magnitude = half & 0x7FFF;
  // The exponent's bias grows by 112, and the exponent of infinity and NaN by twice that.
  const Ints normal = (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7C00) & 112 << 23);
  const Ints subnormal = Ints(to_floats(magnitude) * 0x1p-24F);
  return Floats((magnitude < 0x400 ? subnormal : normal) | (half ^ magnitude) << 16);
}

// Rounds to nearest, ties to even, and adds a 16-bit addend. It is exact for magnitudes up to
// 2**21, and larger ones stay large enough to saturate any result.
FASTGEMM_INLINE Ints round_to_int(Floats x, Ints addend) {
  const auto limit = splat<Floats>(0x1p22F), magic = splat<Floats>(0x1.8p23F);
  return Ints(at_least(at_most(x, limit), -limit) + magic) - Ints(magic) + addend;
}

// (x * y) >> kHighProductShift
constexpr int kHighProductShift = 32;
FASTGEMM_INLINE Ints high_product(Ints x, Ints y) {
  for (int i = 0; i < kLanes; ++i) x[i] = static_cast<int>(std::int64_t{x[i]} * y[i] >> 32);
  return x;
}

// (x * y + 2**30) >> 31
FASTGEMM_INLINE Ints rounded_high_product(Ints x, Ints y) {
  for (int i = 0; i < kLanes; ++i) {
    x[i] = static_cast<int>((std::int64_t{x[i]} * y[i] + (1 << 30)) >> 31);
  }
  return x;
}

template <class Narrow, class Wide>
FASTGEMM_INLINE Narrow narrow_clamped(Wide x, Wide y, int low, int high) {
  constexpr int kCount = sizeof x / sizeof x[0];
  Narrow result{};
  for (int i = 0; i < kCount; ++i) {
    result[i] = at_least(at_most<int>(x[i], high), low);
    result[i + kCount] = at_least(at_most<int>(y[i], high), low);
  }
  return result;
}

// These narrow with saturation. Each block of the result holds that block of x, and then of y.
FASTGEMM_INLINE Shorts narrow(Ints x, Ints y) {
  return narrow_clamped<Shorts>(x, y, -32768, 32767);
}
FASTGEMM_INLINE SignedBytes narrow_signed(Shorts x, Shorts y) {
  return narrow_clamped<SignedBytes>(x, y, -128, 127);
}
FASTGEMM_INLINE Bytes narrow_unsigned(Shorts x, Shorts y) {
  return narrow_clamped<Bytes>(x, y, 0, 255);
}

// Rounds to nearest, ties to even, and narrows. Only for magnitudes below the limit.
constexpr float kRoundSmallLimit = 0x1p30F;
FASTGEMM_INLINE Shorts round_small(Floats x, Floats y) {
  return narrow(round_to_int(x, Ints{}), round_to_int(y, Ints{}));
}

// Adds an 8-bit y. A sum past 16 bits stays far outside 8 bits.
FASTGEMM_INLINE Shorts add_without_wrapping(Shorts x, Shorts y) {
  const auto limit = splat<Shorts>(std::int16_t{1024});
  return at_least(at_most(x, limit), Shorts(-limit)) + y;
}

}  // namespace
}  // namespace fastgemm
