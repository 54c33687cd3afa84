// The AVX-512 and VNNI intrinsics that the kernels use, in AVX2. QEMU has neither extension, so
// this is how their kernels are tested on other CPUs. scripts/simulating-compiler includes it
// first.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace simulated {
namespace {

using Half = long long __attribute__((vector_size(32)));
using Whole = long long __attribute__((vector_size(64)));
using Floats = float __attribute__((vector_size(64)));
using Lanes = std::int32_t __attribute__((vector_size(64)));

// Most instructions treat the two halves of their operands alike, and apart.
template <class Result, class Function, class... Vectors>
Result by_halves(Function function, Vectors... operands) {
  Result result;
  for (int at = 0; at < 64; at += 32) {
    const auto half = [at](const auto& x) {
      Half part;
      __builtin_memcpy(&part, reinterpret_cast<const char*>(&x) + at, 32);
      return part;
    };
    const auto part = function(half(operands)...);
    __builtin_memcpy(reinterpret_cast<char*>(&result) + at, &part, 32);
  }
  return result;
}

// The barriers keep the compiler from moving the arithmetic out of the changed rounding mode.
template <class Function>
auto rounding_down(Function function, Floats x) {
  const unsigned mode = _mm_getcsr();
  _mm_setcsr((mode & ~_MM_ROUND_MASK) | _MM_ROUND_DOWN);
  __asm__ volatile("" : "+m"(x));
  auto result = function(x);
  __asm__ volatile("" : "+m"(result));
  _mm_setcsr(mode);
  return result;
}

inline Half dpbusd(Half sums, Half a, Half b) {
  const Half even =
      _mm256_madd_epi16(a & 0x00FF00FF00FF00FF, _mm256_srai_epi16(_mm256_slli_epi16(b, 8), 8));
  const Half odd = _mm256_madd_epi16(_mm256_srli_epi16(a, 8), _mm256_srai_epi16(b, 8));
  return _mm256_add_epi32(sums, _mm256_add_epi32(even, odd));
}

inline Whole blend(Whole x, unsigned mask, Whole chosen) {
  auto lanes = Lanes(x);
  for (int i = 0; i < 16; ++i) lanes[i] = (mask >> i & 1) != 0 ? Lanes(chosen)[i] : lanes[i];
  return Whole(lanes);
}

inline Whole broadcast(__m128i x) { return Whole{x[0], x[1], x[0], x[1], x[0], x[1], x[0], x[1]}; }

inline Whole shuffle_blocks(Whole x, Whole y, int order) {
  Whole result;
  for (int i = 0; i < 8; ++i) {
    const int from = (order >> i / 2 * 2 & 3) * 2 + i % 2;
    result[i] = i < 4 ? x[from] : y[from];
  }
  return result;
}

template <class Vector>
Whole permute(Vector from, Vector x) {
  constexpr int kCount = 64 / sizeof x[0];
  Vector result;
  for (int i = 0; i < kCount; ++i) result[i] = x[from[i] & (kCount - 1)];
  return Whole(result);
}

// Each half of the result comes from the next `Bytes` bytes of x.
template <class Result, int Bytes, class Function, class Vector>
Result widen(Function function, Vector x) {
  Result result;
  for (int i = 0; i < 2; ++i) {
    __m128i narrow{};
    __builtin_memcpy(&narrow, reinterpret_cast<char*>(&x) + i * Bytes, Bytes);
    const auto wide = function(narrow);
    __builtin_memcpy(reinterpret_cast<char*>(&result) + i * 32, &wide, 32);
  }
  return result;
}

inline Whole load_masked(std::uint64_t mask, const void* source) {
  Whole x{};
  __builtin_memcpy(&x, source, __builtin_popcountll(mask));  // the kernels mask only prefixes
  return x;
}

inline void store_masked(void* target, std::uint64_t mask, Whole x) {
  __builtin_memcpy(target, &x, __builtin_popcountll(mask));
}

}  // namespace
}  // namespace simulated

#define SIMULATE(result, type, function, ...)                                             \
  simulated::by_halves<simulated::result>([](auto... x) { return function(type(x)...); }, \
                                          __VA_ARGS__)
#define SIMULATE_INT(name, ...) SIMULATE(Whole, __m256i, _mm256_##name, __VA_ARGS__)
#define SIMULATE_WIDENING(result, bytes, name, x) \
  simulated::widen<simulated::result, bytes>([](__m128i y) { return _mm256_##name(y); }, x)

#undef _mm256_dpbusd_avx_epi32
#undef _mm512_cvt_roundps_epi32
#undef _mm512_fmadd_round_ps
#undef _mm512_mask_shuffle_epi32
#undef _mm512_shuffle_epi32
#undef _mm512_shuffle_i32x4

#define _mm256_dpbusd_avx_epi32 simulated::dpbusd
#define _mm512_dpbusd_epi32(...) SIMULATE(Whole, __m256i, simulated::dpbusd, __VA_ARGS__)
#define _mm512_cvtps_epi32(x) SIMULATE(Whole, __m256, _mm256_cvtps_epi32, x)
#define _mm512_fmadd_ps(...) SIMULATE(Floats, __m256, _mm256_fmadd_ps, __VA_ARGS__)
#define _mm512_max_ps(...) SIMULATE(Floats, __m256, _mm256_max_ps, __VA_ARGS__)
#define _mm512_cvtepi8_epi32(x) SIMULATE_WIDENING(Whole, 8, cvtepi8_epi32, x)
#define _mm512_cvtepu16_epi32(x) SIMULATE_WIDENING(Whole, 16, cvtepu16_epi32, x)
#define _mm512_cvtph_ps(x) SIMULATE_WIDENING(Floats, 16, cvtph_ps, x)
#define _mm512_shuffle_epi8(...) SIMULATE_INT(shuffle_epi8, __VA_ARGS__)
#define _mm512_adds_epi16(...) SIMULATE_INT(adds_epi16, __VA_ARGS__)
#define _mm512_mul_epi32(...) SIMULATE_INT(mul_epi32, __VA_ARGS__)
#define _mm512_packs_epi16(...) SIMULATE_INT(packs_epi16, __VA_ARGS__)
#define _mm512_packs_epi32(...) SIMULATE_INT(packs_epi32, __VA_ARGS__)
#define _mm512_packus_epi16(...) SIMULATE_INT(packus_epi16, __VA_ARGS__)
#define _mm512_unpackhi_epi8(...) SIMULATE_INT(unpackhi_epi8, __VA_ARGS__)
#define _mm512_unpackhi_epi16(...) SIMULATE_INT(unpackhi_epi16, __VA_ARGS__)
#define _mm512_unpackhi_epi32(...) SIMULATE_INT(unpackhi_epi32, __VA_ARGS__)
#define _mm512_unpackhi_epi64(...) SIMULATE_INT(unpackhi_epi64, __VA_ARGS__)
#define _mm512_unpacklo_epi8(...) SIMULATE_INT(unpacklo_epi8, __VA_ARGS__)
#define _mm512_unpacklo_epi16(...) SIMULATE_INT(unpacklo_epi16, __VA_ARGS__)
#define _mm512_unpacklo_epi32(...) SIMULATE_INT(unpacklo_epi32, __VA_ARGS__)
#define _mm512_unpacklo_epi64(...) SIMULATE_INT(unpacklo_epi64, __VA_ARGS__)
#define _mm512_shuffle_epi32(x, order)                                                             \
  simulated::by_halves<simulated::Whole>([](__m256i y) { return _mm256_shuffle_epi32(y, order); }, \
                                         x)
#define _mm512_mask_shuffle_epi32(x, mask, y, order) \
  simulated::blend(x, mask, _mm512_shuffle_epi32(y, order))
#define _mm512_shuffle_i32x4 simulated::shuffle_blocks
#define _mm512_broadcast_i32x4 simulated::broadcast
#define _mm512_mask_broadcast_i32x4(x, mask, y) simulated::blend(x, mask, simulated::broadcast(y))
#define _mm512_permutexvar_epi32(from, x) \
  simulated::permute(simulated::Lanes(from), simulated::Lanes(x))
#define _mm512_permutexvar_epi64(...) simulated::permute<simulated::Whole>(__VA_ARGS__)
#define _mm512_maskz_loadu_epi8 simulated::load_masked
#define _mm512_mask_storeu_epi8 simulated::store_masked
#define _mm512_fmadd_round_ps(x, y, sum, mode) \
  simulated::rounding_down([&](simulated::Floats z) { return _mm512_fmadd_ps(z, y, sum); }, x)
#define _mm512_cvt_roundps_epi32(x, mode) \
  simulated::rounding_down([](simulated::Floats z) { return _mm512_cvtps_epi32(z); }, x)

// The kernels' empty asm statements only steer the register allocator, and name 512-bit registers.
#define asm(...) (void)0
