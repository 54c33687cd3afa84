// Armv8.0: no dot product, so SMULL makes 16-bit products and SADALP adds neighbours into 32 bits.
#include "kernels/vec/neon.h"
// The shared code comes second.
#include "kernels/arm/lane_loop.h"
#include "kernels/describe.h"

namespace fastgemm {
namespace {

struct WideningDot : IntegerDot<2, false> {
  static FASTGEMM_INLINE Shorts low(Bytes a, Bytes b) {
    return vmull_s8(vget_low_s8(SignedBytes(a)), vget_low_s8(SignedBytes(b)));
  }
  static FASTGEMM_INLINE Shorts high(Bytes a, Bytes b) { return vmull_high_s8(SignedBytes(a), SignedBytes(b)); }

  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    sums[0] = vpadalq_s16(sums[0], low(a, b));
    sums[1] = vpadalq_s16(sums[1], high(a, b));
  }
  static FASTGEMM_INLINE void add_anywhere(Ints& sum, Bytes a, Bytes b) {
    sum = vpadalq_s16(vpadalq_s16(sum, low(a, b)), high(a, b));
  }
};

// Each pair of depths four times over, so that the tile loop is nothing but loads and arithmetic.
struct RepeatedRows {
  static constexpr int kPackedBytes = 4;
  static constexpr bool kPaired = false;

  static FASTGEMM_INLINE void store_bundle(Byte* bundle, Index stride, Index at, const Bytes* v) {
    FASTGEMM_UNROLL
    for (int r = 0; r < kRowBundle; ++r) {
      Bytes copies[] = {v[r], v[r], v[r], v[r]};
      zip_all<2, 4>(copies);
      FASTGEMM_UNROLL
      for (int i = 0; i < 4; ++i) store(bundle + r * stride + 4 * at + i * kVectorBytes, copies[i]);
    }
  }
};

// With the Trick, SMLAL adds the products of depths k and k + 2 in 16 bits, which saves half of
// the SADALPs and overflows only if both are -128 * -128.
template <bool Trick>
struct SmullLoop {
  using Sum = Ints;
  using Rows = RepeatedRows;
  static constexpr int kElement = 1, kGroup = 2, kDepthStep = 4, kRows = 4, kVectors = 4;

  static bool is_safe(const Byte* panel, Index depth) {
    SignedBytes least[2] = {};
    for (Index k = 0; k < depth; k += kDepthStep, panel += 4 * kVectorBytes) {
      FASTGEMM_UNROLL
      for (int i = 0; i < 2; ++i) {
        least[i] = vminq_s8(least[i], vmaxq_s8(load<SignedBytes>(panel + i * kVectorBytes), load<SignedBytes>(panel + (i + 2) * kVectorBytes)));
      }
    }
    return vminvq_s8(vminq_s8(least[0], least[1])) > -128;
  }

  // Like instructions go together, so that an in-order core never waits for a product.
  template <int R, int V>
  static FASTGEMM_INLINE void run(Ints (&sums)[R][V], const Byte* const (&rows)[R], Index length, const Byte*& b, Index /*b_stride*/) {
    for (Index at = 0; at < 4 * length; at += kVectorBytes, b += 4 * kVectorBytes) {
      int8x8_t front[V], back[V];
      FASTGEMM_UNROLL
      for (int v = 0; v < V; ++v) front[v] = load<int8x8_t>(b + 8 * v);
      FASTGEMM_UNROLL
      for (int v = 0; v < V; ++v) back[v] = load<int8x8_t>(b + 32 + 8 * v);
      FASTGEMM_UNROLL
      for (int r = 0; r < R; ++r) {
        const auto a_front = load<int8x8_t>(rows[r] + at), a_back = load<int8x8_t>(rows[r] + at + 8);
        Shorts products[V];
        FASTGEMM_UNROLL
        for (int v = 0; v < V; ++v) products[v] = vmull_s8(a_front, front[v]);
        FASTGEMM_UNROLL
        for (int v = 0; v < V; ++v) {
          if constexpr (!Trick) sums[r][v] = vpadalq_s16(sums[r][v], products[v]);
          products[v] = Trick ? vmlal_s8(products[v], a_back, back[v]) : vmull_s8(a_back, back[v]);
        }
        FASTGEMM_UNROLL
        for (int v = 0; v < V; ++v) sums[r][v] = vpadalq_s16(sums[r][v], products[v]);
      }
    }
  }
};

struct Fmla : RealDot {
  template <int Lane>
  static FASTGEMM_INLINE Floats add_lane(Floats sum, Bytes a, Bytes b) {
    return vfmaq_laneq_f32(sum, Floats(b), Floats(a), Lane);
  }
};

constexpr Engine kInteger = describe_engine<SmullLoop<false>, WideningDot, SmullLoop<true>>({768, 8});

}  // namespace

const Engine kNeonReal = describe_engine<LaneLoop<Fmla>, RealDot>({320, 8});
const Elementwise kNeonElementwise = describe_elementwise();
const Kernel kNeon{"neon", kVectorBytes, &kInteger, &kNeonReal, &kNeonElementwise};

}  // namespace fastgemm
