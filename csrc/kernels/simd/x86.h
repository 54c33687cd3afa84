// The operations of plain.h that AVX2 and AVX-512 spell alike. FASTGEMM_X86 names the intrinsic of
// the width at hand.
#pragma once

#include "kernels/simd/shifts.h"

namespace fastgemm {
namespace {

template <class Vector>
FASTGEMM_INLINE void keep_in_register(Vector& x) {
  asm("" : "+v"(x));
}

// x86 instructions can read memory, and GCC would load the value again for each of its uses.
FASTGEMM_INLINE Bytes loaded_once(Bytes x) {
  keep_in_register(x);
  return x;
}

template <int Unit>
FASTGEMM_INLINE Zipped zip(Bytes left, Bytes right) {
  const auto x = Raw(left), y = Raw(right);
  if constexpr (Unit == 1)
    return {Bytes(FASTGEMM_X86(unpacklo_epi8)(x, y)), Bytes(FASTGEMM_X86(unpackhi_epi8)(x, y))};
  if constexpr (Unit == 2)
    return {Bytes(FASTGEMM_X86(unpacklo_epi16)(x, y)), Bytes(FASTGEMM_X86(unpackhi_epi16)(x, y))};
  if constexpr (Unit == 4)
    return {Bytes(FASTGEMM_X86(unpacklo_epi32)(x, y)), Bytes(FASTGEMM_X86(unpackhi_epi32)(x, y))};
  return {Bytes(FASTGEMM_X86(unpacklo_epi64)(x, y)), Bytes(FASTGEMM_X86(unpackhi_epi64)(x, y))};
}

FASTGEMM_INLINE Floats multiply_add(Floats sum, Floats x, Floats y) {
  return FASTGEMM_X86(fmadd_ps)(x, y, sum);
}
FASTGEMM_INLINE Floats fused_multiply_add(Floats sum, Floats x, Floats y) {
  return multiply_add(sum, x, y);
}

FASTGEMM_INLINE Bytes look_up(Bytes table, Bytes index) {
  return Bytes(FASTGEMM_X86(shuffle_epi8)(Raw(table), Raw(index)));
}

FASTGEMM_INLINE Ints load_uint16_lanes(const Byte* source) {
  return Ints(FASTGEMM_X86(cvtepu16_epi32)(load<HalfRaw>(source)));
}
FASTGEMM_INLINE Floats load_float16_lanes(const Byte* source) {
  return FASTGEMM_X86(cvtph_ps)(load<HalfRaw>(source));
}

// Adding 1.5 * 2**23 leaves the rounded value in the low bits, unless the sum is negative.
FASTGEMM_INLINE Ints round_to_int(Floats x, Ints addend) {
  const auto magic = splat<Floats>(0x1.8p23F);
  return Ints(FASTGEMM_X86(max_ps)(x + magic, Floats{})) - (Ints(magic) - addend);
}

// The 64-bit products of the even lanes, and of the odd ones.
FASTGEMM_INLINE Raw even_products(Ints x, Ints y) {
  return FASTGEMM_X86(mul_epi32)(Raw(x), Raw(y));
}
FASTGEMM_INLINE Raw odd_products(Ints x, Ints y) {
  return even_products(odd_lanes(x), odd_lanes(y));
}

constexpr int kHighProductShift = 32;
FASTGEMM_INLINE Ints high_product(Ints x, Ints y) {
  return high_halves(even_products(x, y), odd_products(x, y));
}

FASTGEMM_INLINE Ints rounded_high_product(Ints x, Ints y) {
  const Raw even = even_products(x, y) + (1 << 30), odd = odd_products(x, y) + (1 << 30);
  return high_halves(even + even, odd + odd);
}

FASTGEMM_INLINE Shorts narrow(Ints x, Ints y) {
  return Shorts(FASTGEMM_X86(packs_epi32)(Raw(x), Raw(y)));
}
FASTGEMM_INLINE SignedBytes narrow_signed(Shorts x, Shorts y) {
  return SignedBytes(FASTGEMM_X86(packs_epi16)(Raw(x), Raw(y)));
}
FASTGEMM_INLINE Bytes narrow_unsigned(Shorts x, Shorts y) {
  return Bytes(FASTGEMM_X86(packus_epi16)(Raw(x), Raw(y)));
}

constexpr float kRoundSmallLimit = 0x1p30F;
FASTGEMM_INLINE Shorts round_small(Floats x, Floats y) {
  return narrow(Ints(FASTGEMM_X86(cvtps_epi32)(x)), Ints(FASTGEMM_X86(cvtps_epi32)(y)));
}

FASTGEMM_INLINE Shorts add_without_wrapping(Shorts x, Shorts y) {
  return Shorts(FASTGEMM_X86(adds_epi16)(Raw(x), Raw(y)));
}

}  // namespace
}  // namespace fastgemm
