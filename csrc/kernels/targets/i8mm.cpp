// The kernel for SMMLA, which multiplies two rows by two columns, eight deep. GEMV and depthwise
// convolution have no second row to give it, and use SDOT.
#include "kernels/simd/neon.h"
// The shared code needs the vector operations, and so comes second.
#include "kernels/targets/describe.h"
#include "kernels/targets/sdot.h"

namespace fastgemm {
namespace {

// Each even row holds itself and the next, alternating every eight bytes.
struct PairedRows : PlainRows {
  static constexpr int kPackedBytes = 1;

  static FASTGEMM_INLINE void store_bundle(Byte* bundle, Index stride, Index at, const Bytes* v) {
    FASTGEMM_UNROLL
    for (int r = 0; r < kRowBundle; r += 2) {
      const Zipped pair = zip<8>(v[r], v[r + 1]);
      store(bundle + r * stride + 2 * at, pair.low);
      store(bundle + r * stride + 2 * at + kVectorBytes, pair.high);
    }
  }
};

// Each register holds a square of two rows by two columns: the left half of what plain order
// keeps in two rows of one vector if r is even, and the right half if it is odd.
struct SquareOrder {
  static constexpr int rows_held(int rows) { return (rows + 1) / 2 * 2; }

  static FASTGEMM_INLINE Ints columns(const std::int32_t* values, int r, int v) {
    return Ints(vdupq_n_u64(load<std::uint64_t>(values + v * kLanes + r % 2 * 2)));
  }
  static FASTGEMM_INLINE Ints rows(const std::int32_t* values, int r) {
    const auto pair = load(values + r / 2 * 2);
    return Ints(zip<4>(pair, pair).low);
  }

  template <int R, int V>
  static FASTGEMM_INLINE void make_plain(Ints (&sums)[R][V]) {
    FASTGEMM_EACH_SUM (r, v) {
      if (r % 2 != 0) continue;
      const Zipped pair = zip<8>(Bytes(sums[r][v]), Bytes(sums[r + 1][v]));
      sums[r][v] = Ints(pair.low);
      sums[r + 1][v] = Ints(pair.high);
    }
  }
};

struct SmmlaLoop {
  using Sum = Ints;
  using Rows = PairedRows;
  using Order = SquareOrder;
  static constexpr int kElement = 1, kInterleave = 8, kDepthStep = 8, kRows = 6, kVectors = 4;

  template <int R, int V>
  static FASTGEMM_INLINE void run(Ints (&sums)[R][V], const Byte* const (&rows)[R], Index length,
                                  const Byte*& b, Index b_stride, Index /*ahead*/) {
    for (Index at = 0; at < 2 * length; at += kVectorBytes, b += b_stride) {
      SignedBytes a[R / 2];
      FASTGEMM_UNROLL
      for (int r = 0; r < R; r += 2) a[r / 2] = load<SignedBytes>(rows[r] + at);
      FASTGEMM_UNROLL
      for (int v = 0; v < V; ++v) {
        const SignedBytes columns[] = {load<SignedBytes>(b + 2 * v * kVectorBytes),
                                       load<SignedBytes>(b + (2 * v + 1) * kVectorBytes)};
        FASTGEMM_UNROLL
        for (int r = 0; r < R; ++r) sums[r][v] = vmmlaq_s32(sums[r][v], a[r / 2], columns[r % 2]);
      }
    }
  }
};

// Its sums are in square order too.
struct SmmlaStepDot {
  static constexpr int kRows = 2, kVectors = 2, kPair = 2;
  static constexpr bool kUnsignedValues = false;

  // Two quads of four columns become eight depths of the left two, and of the right two.
  template <int Quads>
  static FASTGEMM_INLINE void arrange(Bytes (&w)[Quads]) {
    FASTGEMM_UNROLL
    for (int q = 0; q < Quads; q += 2) zip_all<4, 2>(w + q);
  }

  static FASTGEMM_INLINE Floats columns(Floats c, int r) {
    const Zipped halves = zip<8>(Bytes(c), Bytes(c));
    return Floats(r % 2 == 0 ? halves.low : halves.high);
  }

  static FASTGEMM_INLINE void exchange(Floats* sums) {
    const Zipped pair = zip<8>(Bytes(sums[0]), Bytes(sums[1]));
    sums[0] = Floats(pair.low);
    sums[1] = Floats(pair.high);
  }

  template <int Bits, int R, int V, int Quads, class Input>
  static FASTGEMM_INLINE void add(Ints (&sums)[R][V], const Input* x, const Bytes (&w)[V][Quads]) {
    FASTGEMM_UNROLL
    for (int q = 0; q < Quads; q += 2) {
      FASTGEMM_EACH_SUM (r, v) {
        const auto a = load<SignedBytes>(x[r / 2].codes + q * 8);
        sums[r][v] = vmmlaq_s32(sums[r][v], a, SignedBytes(w[v][q + r % 2]));
      }
    }
  }
};

constexpr Engine kInteger{
    true, describe_gemm<SmmlaLoop, Sdot>(/*block_depth=*/2048, /*macs_per_cycle=*/128),
    describe_gemv<Sdot>(/*most_vectors=*/5), describe_depthwise<Sdot>(/*most_group_outputs=*/8)};
constexpr GroupedKernel kGrouped =
    describe_grouped<SmmlaStepDot, QuadStepDot<Sdot, 1, 2>>(/*macs_per_cycle=*/64);

}  // namespace

const Kernel kI8mm{"i8mm",    "asimd asimddp i8mm", kVectorBytes, &kInteger, &kInteger,
                   &kNeonF32, &kNeonElementwise,    &kGrouped};

}  // namespace fastgemm
