// The operations of plain.h in AVX2.
#pragma once

#include <immintrin.h>

#include "kernels/simd/traits.h"

constexpr fastgemm::Traits kTraits{.vector_bytes = 32,
                                   .vector_registers = 16,
                                   .many_pointers = false,
                                   .aligns_loads = true,
                                   .prefetches = true,
                                   .outruns_memory = false,
                                   .shifts_bytes = false};

#include "kernels/simd/partial.h"

namespace fastgemm {
namespace {

#define FASTGEMM_X86(name) _mm256_##name
using Raw = __m256i;
using HalfRaw = long long __attribute__((vector_size(16)));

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

FASTGEMM_INLINE Floats load_int8_lanes(const Byte* source) {
  return to_floats(Ints(_mm256_cvtepi8_epi32(__m128i{load<long long>(source), 0})));
}

template <class Vector, class Combine>
FASTGEMM_INLINE Vector fold_blocks(Vector x, Combine combine) {
  return combine(x, Vector(_mm256_permute2x128_si256(Raw(x), Raw(x), 1)));
}

FASTGEMM_INLINE Zipped unzip_blocks(Bytes x, Bytes y) {
  return {Bytes(_mm256_permute2x128_si256(Raw(x), Raw(y), 0x20)),
          Bytes(_mm256_permute2x128_si256(Raw(x), Raw(y), 0x31))};
}

FASTGEMM_INLINE Bytes permute_lanes(Bytes x, Ints from) {
  return Bytes(_mm256_permutevar8x32_epi32(Raw(x), Raw(from)));
}

FASTGEMM_INLINE Bytes order_before_zip(Bytes x, int ways) {
  if (ways == 2) return Bytes(_mm256_permute4x64_epi64(Raw(x), 0xD8));
  return permute_lanes(x, Ints{0, 2, 4, 6, 1, 3, 5, 7});
}

FASTGEMM_INLINE Bytes order_after_narrow(Bytes x, int ways) {
  return ways == 2 ? order_before_zip(x, 2) : permute_lanes(x, Ints{0, 4, 1, 5, 2, 6, 3, 7});
}

FASTGEMM_INLINE Ints odd_lanes(Ints x) { return Ints(_mm256_shuffle_epi32(Raw(x), 0xF5)); }

FASTGEMM_INLINE Ints high_halves(Raw even, Raw odd) {
  return Ints(_mm256_blend_epi32(Raw(odd_lanes(Ints(even))), odd, 0xAA));
}

}  // namespace
}  // namespace fastgemm

#include "kernels/simd/x86.h"
