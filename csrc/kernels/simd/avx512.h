// The operations of plain.h in AVX-512.
#pragma once

#include <immintrin.h>

#include "kernels/simd/traits.h"

constexpr fastgemm::Traits kTraits{.vector_bytes = 64,
                                   .vector_registers = 32,
                                   .many_pointers = false,
                                   .aligns_loads = true,
                                   .prefetches = true,
                                   .outruns_memory = true,
                                   .shifts_bytes = false};

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

#define FASTGEMM_X86(name) _mm512_##name
using Raw = __m512i;
using HalfRaw = long long __attribute__((vector_size(32)));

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

FASTGEMM_INLINE Floats load_int8_lanes(const Byte* source) {
  return to_floats(Ints(_mm512_cvtepi8_epi32(load<__m128i>(source))));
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

FASTGEMM_INLINE Bytes permute_lanes(Bytes x, Ints from) {
  return Bytes(_mm512_permutexvar_epi32(Raw(from), Raw(x)));
}

FASTGEMM_INLINE Bytes order_before_zip(Bytes x, int ways) {
  if (ways == 2) return Bytes(_mm512_permutexvar_epi64(Raw{0, 4, 1, 5, 2, 6, 3, 7}, Raw(x)));
  return permute_lanes(x, Ints{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
}

FASTGEMM_INLINE Bytes order_after_narrow(Bytes x, int ways) {
  if (ways == 2) return Bytes(_mm512_permutexvar_epi64(Raw{0, 2, 4, 6, 1, 3, 5, 7}, Raw(x)));
  return order_before_zip(x, 4);
}

#define FASTGEMM_HAS_ROUNDING_DOWN
constexpr int kDown = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
FASTGEMM_INLINE Floats multiply_add_down(Floats sum, Floats x, Floats y) {
  return _mm512_fmadd_round_ps(x, y, sum, kDown);
}
FASTGEMM_INLINE Ints floor_to_int(Floats x) { return Ints(_mm512_cvt_roundps_epi32(x, kDown)); }

FASTGEMM_INLINE Ints odd_lanes(Ints x) { return Ints(_mm512_shuffle_epi32(Raw(x), _MM_PERM_DDBB)); }

FASTGEMM_INLINE Ints high_halves(Raw even, Raw odd) {
  return Ints(_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB));
}

}  // namespace
}  // namespace fastgemm

#include "kernels/simd/x86.h"
