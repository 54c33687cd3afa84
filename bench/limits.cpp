// What one core can do at best, for test_limits.py: loops of nothing but the essentials.
#include <cstdint>

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

namespace {

#if defined(__AVX512F__)
constexpr int kBytes = 64;
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif

template <class T, int Bytes>
using Vector __attribute__((vector_size(Bytes))) = T;

#if defined(__x86_64__)
#define OPAQUE(x) asm volatile("" : "+v"(x))
#else
#define OPAQUE(x) asm volatile("" : "+w"(x))
#endif

// Returns the multiply-adds done, given those of one step.
template <class Sum, class Step>
long repeat(long macs, Step step) {
  constexpr long kRounds = 20000, kChains = 12;
  Sum sums[kChains] = {}, x{};
  for (long round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Sum& sum : sums) {
      OPAQUE(x);
      sum = step(sum, x);
      OPAQUE(sum);
    }
  }
  return kRounds * kChains * macs;
}

}  // namespace

extern "C" {

long float32() {
  using Floats = Vector<float, kBytes>;
  return repeat<Floats>(kBytes / 4, [](Floats sum, Floats x) { return sum + x * x; });
}

#if defined(__AVX512VNNI__)
long avx512_vnni() {
  using Ints = Vector<int, 64>;
  return repeat<Ints>(64, [](Ints sum, Ints x) {
    return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(x), __m512i(x)));
  });
}
#endif

#if defined(__AVX2__)
long avx2() {
  using Ints = Vector<int, 32>;
  return repeat<Ints>(16, [](Ints sum, Ints x) {
    auto product = Ints(_mm256_madd_epi16(__m256i(x), __m256i(x)));
    OPAQUE(product);
    return sum + product;
  });
}
#endif

#if defined(__ARM_FEATURE_DOTPROD)
long dotprod() {
  return repeat<int32x4_t>(
      16, [](int32x4_t sum, int32x4_t x) { return vdotq_s32(sum, int8x16_t(x), int8x16_t(x)); });
}
#endif

#if defined(__ARM_FEATURE_MATMUL_INT8)
long i8mm() {
  return repeat<int32x4_t>(
      32, [](int32x4_t sum, int32x4_t x) { return vmmlaq_s32(sum, int8x16_t(x), int8x16_t(x)); });
}
#endif

#if defined(__AVX512VNNI__)
// The bare work of one row with a row-major matrix: VPDPBUSD wants four rows interleaved, and the
// sums of a wide row must wait in memory. This skips the edges, and leaves the sums unordered.
void interleave_all(const char* data, long rows, long columns) {
  static __m512i sums[1 << 12];
  // An odd distance spreads the eight rows of a pass over the cache's sets.
  const long apart = ((rows / 8 - 1) | 1) * columns;
  for (long row = 0; row < rows / 8; ++row) {
    const char* first = data + row * columns;
    __m512i* sum = sums;
    asm("" : "+r"(sum));
    __m512i factors{};
    OPAQUE(factors);
    for (long at = -reinterpret_cast<std::intptr_t>(first) & 63; at + 64 <= columns;
         at += 64, sum += 4) {
      __m512i held[] = {sum[0], sum[1], sum[2], sum[3]};
      for (long group = 0; group < 8; group += 4) {
        __m512i v[4];
        for (int i = 0; i < 4; ++i) {
          v[i] = _mm512_loadu_si512(first + (group + i) * apart + at);
          asm("" : "+v"(v[i]));
        }
        const __m512i pairs[] = {_mm512_unpacklo_epi8(v[0], v[1]), _mm512_unpacklo_epi8(v[2], v[3]),
                                 _mm512_unpackhi_epi8(v[0], v[1]),
                                 _mm512_unpackhi_epi8(v[2], v[3])};
        for (int i = 0; i < 4; i += 2) {
          held[i] =
              _mm512_dpbusd_epi32(held[i], factors, _mm512_unpacklo_epi16(pairs[i], pairs[i + 1]));
          held[i + 1] = _mm512_dpbusd_epi32(held[i + 1], factors,
                                            _mm512_unpackhi_epi16(pairs[i], pairs[i + 1]));
        }
      }
      for (int i = 0; i < 4; ++i) sum[i] = held[i];
    }
  }
}
#endif

// Reads all but the unaligned ends.
void read_all(const char* data, long bytes) {
  using Ints = Vector<int, kBytes>;
  const auto* vectors =
      reinterpret_cast<const volatile Ints*>(data + (-reinterpret_cast<std::intptr_t>(data) & 63));
#pragma GCC unroll 8
  for (long i = 0; i < (bytes - 64) / kBytes; ++i) {
    Ints x = vectors[i];
    OPAQUE(x);
  }
}
}
