// The operations of plain.h in AVX2.
#pragma once

#include <immintrin.h>

#define FASTGEMM_VECTOR_BYTES 32
#include "kernels/vec/partial.h"
#include "kernels/vec/shifts.h"
#include "kernels/vec/types.h"

namespace fastgemm {
namespace {

using Raw = __m256i;

constexpr int kRegisters = 16;

template <class Vector>
FASTGEMM_INLINE void keep_in_register(Vector& x) {
  asm("" : "+x"(x));
}

template <class Vector>
FASTGEMM_INLINE void store_four(void* target, const Vector* v) {
  store_each<4>(target, v);
}

FASTGEMM_INLINE Bytes load_first(const Byte* source, Index count) {
  if (count <= 16) return Bytes(_mm256_set_m128i(__m128i{}, __m128i(load_up_to_16(source, count))));
  return Bytes(
      _mm256_set_m128i(__m128i(load_up_to_16(source + 16, count - 16)), load<__m128i>(source)));
}

FASTGEMM_INLINE void store_first(Byte* target, Bytes value, Index count) {
  if (count == kVectorBytes) return store(target, value);
  store_up_to_16(target, Words(_mm256_castsi256_si128(Raw(value))), count);
  if (count > 16)
    store_up_to_16(target + 16, Words(_mm256_extracti128_si256(Raw(value), 1)), count - 16);
}

FASTGEMM_INLINE Bytes load_blocks(const Byte* source, Index stride) {
  return Bytes(_mm256_set_m128i(load<__m128i>(source + stride), load<__m128i>(source)));
}

template <class Vector, class Combine>
FASTGEMM_INLINE Vector fold_blocks(Vector x, Combine combine) {
  return combine(x, Vector(_mm256_permute2x128_si256(Raw(x), Raw(x), 1)));
}

FASTGEMM_INLINE Zipped unzip_blocks(Bytes x, Bytes y) {
  return {Bytes(_mm256_permute2x128_si256(Raw(x), Raw(y), 0x20)),
          Bytes(_mm256_permute2x128_si256(Raw(x), Raw(y), 0x31))};
}

template <int Unit>
FASTGEMM_INLINE Zipped zip(Bytes left, Bytes right) {
  const auto x = Raw(left), y = Raw(right);
  if constexpr (Unit == 1) {
    return {Bytes(_mm256_unpacklo_epi8(x, y)), Bytes(_mm256_unpackhi_epi8(x, y))};
  } else if constexpr (Unit == 2) {
    return {Bytes(_mm256_unpacklo_epi16(x, y)), Bytes(_mm256_unpackhi_epi16(x, y))};
  } else if constexpr (Unit == 4) {
    return {Bytes(_mm256_unpacklo_epi32(x, y)), Bytes(_mm256_unpackhi_epi32(x, y))};
  } else {
    return {Bytes(_mm256_unpacklo_epi64(x, y)), Bytes(_mm256_unpackhi_epi64(x, y))};
  }
}

FASTGEMM_INLINE Bytes permute_lanes(Bytes x, Ints from) {
  return Bytes(_mm256_permutevar8x32_epi32(Raw(x), Raw(from)));
}

template <int Ways>
FASTGEMM_INLINE Bytes deal(Bytes x) {
  if constexpr (Ways == 2) return Bytes(_mm256_permute4x64_epi64(Raw(x), 0xD8));
  return Bytes(_mm256_permutevar8x32_epi32(Raw(x), Raw(Ints{0, 2, 4, 6, 1, 3, 5, 7})));
}

template <int Ways>
FASTGEMM_INLINE Bytes gather_dealt(Bytes x) {
  if constexpr (Ways == 2) return deal<2>(x);
  return Bytes(_mm256_permutevar8x32_epi32(Raw(x), Raw(Ints{0, 4, 1, 5, 2, 6, 3, 7})));
}

FASTGEMM_INLINE Floats multiply_add(Floats sum, Floats x, Floats y) {
  return _mm256_fmadd_ps(x, y, sum);
}

// Adding 1.5 * 2**23 leaves the rounded value in the low bits, unless the sum is negative.
FASTGEMM_INLINE Ints round_to_int(Floats x, Ints addend) {
  const auto magic = splat<Floats>(0x1.8p23F);
  return Ints(_mm256_max_ps(x + magic, Floats{})) - (Ints(magic) - addend);
}

FASTGEMM_INLINE Raw odd_lanes(Raw x) { return _mm256_shuffle_epi32(x, 0xF5); }

constexpr int kHighProductShift = 32;
FASTGEMM_INLINE Ints high_product(Ints x, Ints y) {
  const Raw even = _mm256_mul_epi32(Raw(x), Raw(y));
  const Raw odd = _mm256_mul_epi32(odd_lanes(Raw(x)), odd_lanes(Raw(y)));
  return Ints(_mm256_blend_epi32(odd_lanes(even), odd, 0xAA));
}

FASTGEMM_INLINE Ints rounded_high_product(Ints x, Ints y) {
  const Raw even = _mm256_mul_epi32(Raw(x), Raw(y)) + (1 << 30);
  const Raw odd = _mm256_mul_epi32(odd_lanes(Raw(x)), odd_lanes(Raw(y))) + (1 << 30);
  return Ints(_mm256_blend_epi32(_mm256_srli_epi64(even, 31), odd + odd, 0xAA));
}

FASTGEMM_INLINE Shorts narrow(Ints x, Ints y) { return Shorts(_mm256_packs_epi32(Raw(x), Raw(y))); }
FASTGEMM_INLINE SignedBytes narrow_signed(Shorts x, Shorts y) {
  return SignedBytes(_mm256_packs_epi16(Raw(x), Raw(y)));
}
FASTGEMM_INLINE Bytes narrow_unsigned(Shorts x, Shorts y) {
  return Bytes(_mm256_packus_epi16(Raw(x), Raw(y)));
}

constexpr float kRoundSmallLimit = 0x1p30F;
FASTGEMM_INLINE Shorts round_small(Floats x, Floats y) {
  return narrow(Ints(_mm256_cvtps_epi32(x)), Ints(_mm256_cvtps_epi32(y)));
}

FASTGEMM_INLINE Shorts add_without_wrapping(Shorts x, Shorts y) {
  return Shorts(_mm256_adds_epi16(Raw(x), Raw(y)));
}

}  // namespace
}  // namespace fastgemm
