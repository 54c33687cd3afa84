// The kernel for AVX2. VPMADDUBSW saturates, so this widens to 16 bits and uses VPMADDWD.
#include "kernels/simd/avx2.h"
// The shared code needs the vector operations, and so comes second.
#include "kernels/targets/describe.h"

namespace fastgemm {
namespace {

FASTGEMM_INLINE __m128i half(Bytes x, int which) {
  return which == 0 ? _mm256_castsi256_si128(Raw(x)) : _mm256_extracti128_si256(Raw(x), 1);
}

// Whole 32-bit lanes split into even and odd bytes with shifts, which spares the shuffle unit.
struct WideningDot : IntegerDot<4, true> {
  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    const auto x = Shorts(a), y = Shorts(b);
    *sums += Ints(_mm256_madd_epi16(Raw(x & 0xFF), Raw(y << 8 >> 8))) +
             Ints(_mm256_madd_epi16(_mm256_srli_epi16(Raw(x), 8), Raw(y >> 8)));
  }
};

struct WidenedRows : PlainRows {
  static constexpr int kPackedBytes = 2;

  static FASTGEMM_INLINE void store_bundle(Byte* bundle, Index stride, Index at, const Bytes* v) {
    FASTGEMM_UNROLL
    for (int i = 0; i < 2 * kRowBundle; ++i) {
      store(bundle + i / 2 * stride + 2 * at + i % 2 * kVectorBytes,
            _mm256_cvtepu8_epi16(half(v[i / 2], i % 2)));
    }
  }
};

// Weights stay 8 bits wide in memory, so that one-row products read no more than they must.
struct WideningLoop {
  using Sum = Ints;
  using Rows = WidenedRows;
  using Order = PlainOrder;
  static constexpr int kElement = 1, kInterleave = 2, kDepthStep = 2, kRows = 6, kVectors = 2;

  template <int R, int V>
  static FASTGEMM_INLINE void run(Ints (&sums)[R][V], const Byte* const (&rows)[R], Index length,
                                  const Byte*& b, Index b_stride, Index /*ahead*/) {
    for (Index at = 0; at < length * 2; at += 4, b += b_stride) {
      Raw columns[V];
      FASTGEMM_UNROLL
      for (int v = 0; v < V; ++v) columns[v] = _mm256_cvtepi8_epi16(load<__m128i>(b + v * 16));
      FASTGEMM_EACH_SUM (r, v) {
        sums[r][v] +=
            Ints(_mm256_madd_epi16(Raw(splat<Ints>(load<int>(rows[r] + at))), columns[v]));
        // With no register to spare, the compiler must not hold products back.
        keep_in_register(sums[r][v]);
      }
    }
  }
};

// VPMADDUBSW cannot saturate on narrow values, and several of its results can be added in 16 bits.
// Values of 8 bits move their signs onto the inputs, which are never -128.
struct ShortStepDot : PlainStepDot<1, 1> {
  template <int Bits, int R, int V, int Quads, class Input>
  static FASTGEMM_INLINE void add(Ints (&sums)[R][V], const Input* x, const Bytes (&w)[V][Quads]) {
    constexpr int kChain = at_most(products_in_short(Bits) / 2, Quads);
    Shorts pairs[R][V];
    FASTGEMM_UNROLL
    for (int q = 0; q < Quads; ++q) {
      FASTGEMM_EACH_SUM (r, v) {
        const auto a = Raw(broadcast<WideningDot>(x[r].codes + 4 * q)), b = Raw(w[v][q]);
        const auto products =
            Shorts(Bits == 8 ? _mm256_maddubs_epi16(_mm256_abs_epi8(b), _mm256_sign_epi8(a, b))
                             : _mm256_maddubs_epi16(b, a));
        pairs[r][v] = q % kChain == 0 ? products : pairs[r][v] + products;
        keep_in_register(pairs[r][v]);
        if ((q + 1) % kChain != 0) continue;
        sums[r][v] += Ints(_mm256_madd_epi16(Raw(pairs[r][v]), _mm256_set1_epi16(1)));
        keep_in_register(sums[r][v]);
      }
    }
  }
};

constexpr Engine kInteger{
    true, describe_gemm<WideningLoop, WideningDot>(/*block_depth=*/1024, /*macs_per_cycle=*/32),
    describe_gemv<WideningDot>(/*most_vectors=*/8),
    describe_depthwise<WideningDot>(/*most_group_outputs=*/8)};
constexpr GroupedKernel kGrouped = describe_grouped<ShortStepDot>(/*macs_per_cycle=*/40);

}  // namespace

constexpr Engine kAvx2F32{
    false,
    describe_gemm<BroadcastLoop<F32Dot, 6, 2>, F32Dot>(/*block_depth=*/384, /*macs_per_cycle=*/16),
    describe_gemv<F32Dot>(/*most_vectors=*/40),
    describe_depthwise<F32Dot>(/*most_group_outputs=*/7)};
constexpr Elementwise kAvx2Elementwise = describe_elementwise();
const Kernel kAvx2{"avx2",    "avx2 fma f16c", kVectorBytes,      &kInteger,
                   &kInteger, &kAvx2F32,       &kAvx2Elementwise, &kGrouped};

}  // namespace fastgemm
