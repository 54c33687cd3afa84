// SMMLA multiplies two rows by two columns, eight deep. Skinny and depthwise products have no
// second row to give it, and use SDOT.
#include "kernels/vec/neon.h"
// The shared code comes second.
#include "kernels/arm/sdot.h"
#include "kernels/describe.h"

namespace fastgemm {
namespace {

// Each even row holds itself and the next, alternating every eight bytes.
struct PairedRows {
  static constexpr int kPackedBytes = 1;
  static constexpr bool kPaired = true;

  static FASTGEMM_INLINE void store_bundle(Byte* bundle, Index stride, Index at, const Bytes* v) {
    FASTGEMM_UNROLL
    for (int r = 0; r < kRowBundle; r += 2) {
      const Zipped pair = zip<8>(v[r], v[r + 1]);
      store(bundle + r * stride + 2 * at, pair.low);
      store(bundle + r * stride + 2 * at + kVectorBytes, pair.high);
    }
  }
};

struct SmmlaLoop {
  using Sum = Ints;
  using Rows = PairedRows;
  static constexpr int kElement = 1, kGroup = 8, kDepthStep = 8, kRows = 6, kVectors = 4;

  template <int R, int V>
  static FASTGEMM_INLINE void run(Ints (&sums)[R][V], const Byte* const (&rows)[R], Index length, const Byte*& b, Index b_stride) {
    constexpr int kPairs = (R + 1) / 2;
    Ints squares[kPairs][2 * V] = {};
    for (Index at = 0; at < 2 * length; at += kVectorBytes, b += b_stride) {
      SignedBytes a[kPairs];
      FASTGEMM_UNROLL
      for (int p = 0; p < kPairs; ++p) a[p] = load<SignedBytes>(rows[2 * p] + at);
      FASTGEMM_UNROLL
      for (int c = 0; c < 2 * V; c += 2) {
        const auto left = load<SignedBytes>(b + c * kVectorBytes), right = load<SignedBytes>(b + (c + 1) * kVectorBytes);
        FASTGEMM_UNROLL
        for (int p = 0; p < kPairs; ++p) {
          squares[p][c] = vmmlaq_s32(squares[p][c], a[p], left);
          squares[p][c + 1] = vmmlaq_s32(squares[p][c + 1], a[p], right);
        }
      }
    }
    FASTGEMM_EACH_SUM(r, v) {
      const Zipped pair = zip<8>(Bytes(squares[r / 2][2 * v]), Bytes(squares[r / 2][2 * v + 1]));
      sums[r][v] = Ints(r % 2 == 0 ? pair.low : pair.high);
    }
  }
};

constexpr Engine kInteger = describe_engine<SmmlaLoop, Sdot>({2048, 128});

}  // namespace

const Kernel kI8mm{"i8mm", kVectorBytes, &kInteger, &kNeonReal, &kNeonElementwise};

}  // namespace fastgemm
