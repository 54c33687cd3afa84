// The kernel for Armv8.0, which has no dot product.
// SMULL makes 16-bit products and SADALP adds neighbours into 32 bits.
#include "kernels/simd/neon.h"
// The shared code needs the vector operations, and so comes second.
#include "kernels/gemm/lane_loop.h"
#include "kernels/targets/describe.h"

namespace fastgemm {
namespace {

FASTGEMM_INLINE int8x8_t low_half(Bytes x) { return vget_low_s8(SignedBytes(x)); }

// a[0] * b[0] + a[1] * b[1] in 16 bits.
struct TwoProducts {
  Shorts low, high;
};
FASTGEMM_INLINE TwoProducts multiply_two(const Bytes* a, const Bytes* b) {
  const Shorts low = vmull_s8(low_half(a[0]), low_half(b[0]));
  const Shorts high = vmull_high_s8(SignedBytes(a[0]), SignedBytes(b[0]));
  return {vmlal_s8(low, low_half(a[1]), low_half(b[1])),
          vmlal_high_s8(high, SignedBytes(a[1]), SignedBytes(b[1]))};
}

struct WideningDot : IntegerDot<2, false> {
  template <bool Unsigned>
  static FASTGEMM_INLINE void add_halves(Ints& low, Ints& high, Bytes a, Bytes b) {
    if constexpr (Unsigned) {
      low = Ints(vpadalq_u16(Unsigneds(low), vmull_u8(vget_low_u8(a), vget_low_u8(b))));
      high = Ints(vpadalq_u16(Unsigneds(high), vmull_high_u8(a, b)));
    } else {
      low = vpadalq_s16(low, vmull_s8(low_half(a), low_half(b)));
      high = vpadalq_s16(high, vmull_high_s8(SignedBytes(a), SignedBytes(b)));
    }
  }

  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    add_halves<false>(sums[0], sums[1], a, b);
  }
  static FASTGEMM_INLINE void add_unsigned(Ints* sums, Bytes a, Bytes b) {
    add_halves<true>(sums[0], sums[1], a, b);
  }
  template <bool Unsigned>
  static FASTGEMM_INLINE void add_anywhere(Ints& sum, Bytes a, Bytes b) {
    add_halves<Unsigned>(sum, sum, a, b);
  }
};

// Interleaving would cost more than SADALP saves, so depthwise products stay in their own lanes.
struct LanewiseDot : IntegerDot<1, false> {
  static FASTGEMM_INLINE void widen_into(Ints* sums, Shorts products) {
    sums[0] = vaddw_s16(sums[0], vget_low_s16(products));
    sums[1] = vaddw_high_s16(sums[1], products);
  }

  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    widen_into(sums, vmull_s8(low_half(a), low_half(b)));
    widen_into(sums + 2, vmull_high_s8(SignedBytes(a), SignedBytes(b)));
  }

  // Depthwise weights are never -128, so two products fit 16 bits.
  static FASTGEMM_INLINE void add_two(Ints* sums, const Bytes* a, const Bytes* b) {
    const TwoProducts products = multiply_two(a, b);
    widen_into(sums, products.low);
    widen_into(sums + 2, products.high);
  }
};

// For small channel groups, whose weights are never -128 either.
struct WordDot : IntegerDot<4, false> {
  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    const Shorts low = vmull_s8(low_half(a), low_half(b));
    *sums = vpadalq_s16(*sums, vpaddq_s16(low, vmull_high_s8(SignedBytes(a), SignedBytes(b))));
  }
};

// With the Trick, SMLAL adds the products of depths k and k + 2 in 16 bits, which saves half of
// the SADALPs and overflows only if both are -128 * -128.
template <bool Trick>
struct SmullLoop {
  using Sum = Ints;
  using Rows = PlainRows;
  using Order = PlainOrder;
  static constexpr int kElement = 1, kInterleave = 2, kDepthStep = 4, kRows = 4, kVectors = 4;

  static bool is_safe(const Byte* panel, Index depth) {
    SignedBytes least[2] = {};
    for (Index k = 0; k < depth; k += kDepthStep, panel += 4 * kVectorBytes) {
      FASTGEMM_UNROLL
      for (int i = 0; i < 2; ++i) {
        least[i] = vminq_s8(least[i], vmaxq_s8(load<SignedBytes>(panel + i * kVectorBytes),
                                               load<SignedBytes>(panel + (i + 2) * kVectorBytes)));
      }
    }
    return vminvq_s8(vminq_s8(least[0], least[1])) > -128;
  }

  static FASTGEMM_INLINE void add_wide_step(Ints* sums, const Byte* row, const Byte* b) {
    const int16x8x2_t a = vld2q_dup_s16(reinterpret_cast<const std::int16_t*>(row));
    FASTGEMM_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Bytes x[] = {Bytes(a.val[0]), Bytes(a.val[1])};
      const Bytes y[] = {load(b + i * kVectorBytes), load(b + (i + 2) * kVectorBytes)};
      const TwoProducts products = multiply_two(x, y);
      sums[2 * i] = vpadalq_s16(sums[2 * i], products.low);
      sums[2 * i + 1] = vpadalq_s16(sums[2 * i + 1], products.high);
    }
  }

  // Like instructions go together, so that an in-order core never waits for a product.
  template <int R, int V>
  static FASTGEMM_INLINE void run(Ints (&sums)[R][V], const Byte* const (&rows)[R], Index length,
                                  const Byte*& b, Index /*b_stride*/, Index /*ahead*/) {
    for (Index at = 0; at < length; at += kDepthStep, b += 4 * kVectorBytes) {
      // In-order cores load half vectors for free, but one row alone is short of issue slots.
      if constexpr (R == 1 && V == 4 && Trick) {
        add_wide_step(sums[0], rows[0] + at, b);
        continue;
      }
      int8x8_t front[V], back[V];
      FASTGEMM_UNROLL
      for (int v = 0; v < V; ++v) front[v] = load<int8x8_t>(b + 8 * v);
      FASTGEMM_UNROLL
      for (int v = 0; v < V; ++v) back[v] = load<int8x8_t>(b + 32 + 8 * v);
      FASTGEMM_UNROLL
      for (int r = 0; r < R; ++r) {
        // Two pairs of depths, each repeated for four columns.
        const int16x4x2_t a = vld2_dup_s16(reinterpret_cast<const std::int16_t*>(rows[r] + at));
        const auto a_front = int8x8_t(a.val[0]), a_back = int8x8_t(a.val[1]);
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

struct Fmla : F32Dot {
  static constexpr bool kHasLanes = true;

  template <int Lane, bool Unsigned = false>
  static FASTGEMM_INLINE Floats add_lane(Floats sum, Bytes a, Bytes b) {
    return vfmaq_laneq_f32(sum, Floats(b), Floats(a), Lane);
  }
};

// SMLAL adds as many quads in 16 bits as the width of the values allows.
struct SmullStepDot : PlainStepDot<1, 2> {
  template <int Bits, int R, int V, int Quads, class Input>
  static FASTGEMM_INLINE void add(Ints (&sums)[R][V], const Input* x, const Bytes (&w)[V][Quads]) {
    constexpr int kChain = at_most(products_in_short(Bits), Quads);
    Shorts low[R][V], high[R][V];  // four lanes for each of two columns
    Ints left[R][V], right[R][V];  // two lanes for each
    FASTGEMM_UNROLL
    for (int q = 0; q < Quads; ++q) {
      FASTGEMM_EACH_SUM (r, v) {
        const Bytes a = broadcast<WordDot>(x[r].codes + 4 * q), b = w[v][q];
        const bool starts = q % kChain == 0, is_first = q < kChain;
        low[r][v] = starts ? vmull_s8(low_half(a), low_half(b))
                           : vmlal_s8(low[r][v], low_half(a), low_half(b));
        high[r][v] = starts ? vmull_high_s8(SignedBytes(a), SignedBytes(b))
                            : vmlal_high_s8(high[r][v], SignedBytes(a), SignedBytes(b));
        if ((q + 1) % kChain != 0) continue;
        left[r][v] = is_first ? vpaddlq_s16(low[r][v]) : vpadalq_s16(left[r][v], low[r][v]);
        right[r][v] = is_first ? vpaddlq_s16(high[r][v]) : vpadalq_s16(right[r][v], high[r][v]);
      }
    }
    FASTGEMM_EACH_SUM (r, v) sums[r][v] += add_pairs(left[r][v], right[r][v]);
  }
};

constexpr Engine kInteger{
    true,
    describe_gemm<SmullLoop<false>, WideningDot, SmullLoop<true>>(/*block_depth=*/768,
                                                                  /*macs_per_cycle=*/8),
    describe_gemv<WideningDot>(/*most_vectors=*/4),
    describe_depthwise<LanewiseDot, WordDot>(/*most_group_outputs=*/8, /*lowest_weight=*/-127)};
constexpr GroupedKernel kGrouped = describe_grouped<SmullStepDot>(/*macs_per_cycle=*/6);

}  // namespace

constexpr Engine kNeonF32{
    false, describe_gemm<LaneLoop<Fmla>, Fmla>(/*block_depth=*/320, /*macs_per_cycle=*/8),
    describe_gemv<Fmla>(/*most_vectors=*/4), describe_depthwise<Fmla>(/*most_group_outputs=*/3)};
constexpr Elementwise kNeonElementwise = describe_elementwise();
const Kernel kNeon{"neon",    "asimd",   kVectorBytes,      &kInteger,
                   &kInteger, &kNeonF32, &kNeonElementwise, &kGrouped};

}  // namespace fastgemm
