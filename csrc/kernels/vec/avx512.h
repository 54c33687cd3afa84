// The operations of plain.h in AVX-512.
#pragma once

#include <immintrin.h>

#define FASTGEMM_VECTOR_BYTES 64
#include "kernels/vec/shifts.h"
#include "kernels/vec/types.h"

namespace fastgemm {
namespace {

using Raw = __m512i;

constexpr int kRegisters = 32;

template <class Vector>
FASTGEMM_INLINE void keep_in_register(Vector& x) {
  asm("" : "+v"(x));
}

template <class Vector>
FASTGEMM_INLINE void store_four(void* target, const Vector* v) {
  store_each<4>(target, v);
}

FASTGEMM_INLINE __mmask64 first(Index count) { return _bzhi_u64(~0ULL, count); }

FASTGEMM_INLINE Bytes load_first(const Byte* source, Index count) {
  return Bytes(_mm512_maskz_loadu_epi8(first(count), source));
}

FASTGEMM_INLINE void store_first(Byte* target, Bytes value, Index count) {
  _mm512_mask_storeu_epi8(target, first(count), Raw(value));
}

FASTGEMM_INLINE Bytes load_blocks(const Byte* source, Index stride) {
  Raw x = _mm512_broadcast_i32x4(load<__m128i>(source));
  x = _mm512_mask_broadcast_i32x4(x, 0x00F0, load<__m128i>(source + stride));
  x = _mm512_mask_broadcast_i32x4(x, 0x0F00, load<__m128i>(source + 2 * stride));
  return Bytes(_mm512_mask_broadcast_i32x4(x, 0xF000, load<__m128i>(source + 3 * stride)));
}

template <class Vector, class Combine>
FASTGEMM_INLINE Vector fold_blocks(Vector x, Combine combine) {
  x = combine(x, Vector(_mm512_shuffle_i32x4(Raw(x), Raw(x), 0x4E)));
  return combine(x, Vector(_mm512_shuffle_i32x4(Raw(x), Raw(x), 0xB1)));
}

FASTGEMM_INLINE Zipped unzip_blocks(Bytes x, Bytes y) {
  return {Bytes(_mm512_shuffle_i32x4(Raw(x), Raw(y), 0x88)),
          Bytes(_mm512_shuffle_i32x4(Raw(x), Raw(y), 0xDD))};
}

template <int Unit>
FASTGEMM_INLINE Zipped zip(Bytes left, Bytes right) {
  const auto x = Raw(left), y = Raw(right);
  if constexpr (Unit == 1) {
    return {Bytes(_mm512_unpacklo_epi8(x, y)), Bytes(_mm512_unpackhi_epi8(x, y))};
  } else if constexpr (Unit == 4) {
    return {Bytes(_mm512_unpacklo_epi32(x, y)), Bytes(_mm512_unpackhi_epi32(x, y))};
  } else {
    static_assert(Unit == 8);
    return {Bytes(_mm512_unpacklo_epi64(x, y)), Bytes(_mm512_unpackhi_epi64(x, y))};
  }
}

FASTGEMM_INLINE Bytes permute_lanes(Bytes x, Ints from) {
  return Bytes(_mm512_permutexvar_epi32(Raw(from), Raw(x)));
}

template <int Ways>
FASTGEMM_INLINE Bytes deal(Bytes x) {
  static_assert(Ways == 4);
  const Ints order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return Bytes(_mm512_permutexvar_epi32(Raw(order), Raw(x)));
}

template <int Ways>
FASTGEMM_INLINE Bytes gather_dealt(Bytes x) {
  if constexpr (Ways == 2)
    return Bytes(_mm512_permutexvar_epi64(Raw{0, 2, 4, 6, 1, 3, 5, 7}, Raw(x)));
  return deal<4>(x);
}

FASTGEMM_INLINE Floats multiply_add(Floats sum, Floats x, Floats y) {
  return _mm512_fmadd_ps(x, y, sum);
}

// Adding 1.5 * 2**23 leaves the rounded value in the low bits, unless the sum is negative.
FASTGEMM_INLINE Ints round_to_int(Floats x, Ints addend) {
  const auto magic = splat<Floats>(0x1.8p23F);
  return Ints(_mm512_max_ps(x + magic, Floats{})) - (Ints(magic) - addend);
}

#define FASTGEMM_HAS_ROUNDING_DOWN
constexpr int kDown = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
FASTGEMM_INLINE Floats multiply_add_down(Floats sum, Floats x, Floats y) {
  return _mm512_fmadd_round_ps(x, y, sum, kDown);
}
FASTGEMM_INLINE Ints floor_to_int(Floats x) { return Ints(_mm512_cvt_roundps_epi32(x, kDown)); }

FASTGEMM_INLINE Raw odd_lanes(Raw x) { return _mm512_shuffle_epi32(x, _MM_PERM_DDBB); }

FASTGEMM_INLINE Ints high_halves(Raw even, Raw odd) {
  return Ints(_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB));
}

constexpr int kHighProductShift = 32;
FASTGEMM_INLINE Ints high_product(Ints x, Ints y) {
  return high_halves(_mm512_mul_epi32(Raw(x), Raw(y)),
                     _mm512_mul_epi32(odd_lanes(Raw(x)), odd_lanes(Raw(y))));
}

FASTGEMM_INLINE Ints rounded_high_product(Ints x, Ints y) {
  const Raw even = _mm512_mul_epi32(Raw(x), Raw(y)) + (1 << 30);
  const Raw odd = _mm512_mul_epi32(odd_lanes(Raw(x)), odd_lanes(Raw(y))) + (1 << 30);
  return high_halves(even + even, odd + odd);
}

FASTGEMM_INLINE Shorts narrow(Ints x, Ints y) { return Shorts(_mm512_packs_epi32(Raw(x), Raw(y))); }
FASTGEMM_INLINE SignedBytes narrow_signed(Shorts x, Shorts y) {
  return SignedBytes(_mm512_packs_epi16(Raw(x), Raw(y)));
}
FASTGEMM_INLINE Bytes narrow_unsigned(Shorts x, Shorts y) {
  return Bytes(_mm512_packus_epi16(Raw(x), Raw(y)));
}

constexpr float kRoundSmallLimit = 0x1p30F;
FASTGEMM_INLINE Shorts round_small(Floats x, Floats y) {
  return narrow(Ints(_mm512_cvtps_epi32(x)), Ints(_mm512_cvtps_epi32(y)));
}

FASTGEMM_INLINE Shorts add_without_wrapping(Shorts x, Shorts y) {
  return Shorts(_mm512_adds_epi16(Raw(x), Raw(y)));
}

}  // namespace
}  // namespace fastgemm
