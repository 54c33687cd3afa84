// The kernel for any CPU. It has no intrinsics, and the compiler uses whatever vectors there are.
#include "kernels/simd/plain.h"
// The shared code needs the vector operations, and so comes second.
#include "kernels/targets/describe.h"

namespace fastgemm {
namespace {

struct PlainDot : IntegerDot<4, true> {
  // A product of uint8 and int8 fits 16 bits, the widest multiply that every vector unit has.
  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    const auto x = Shorts(a), y = Shorts(b);
    const auto even = Ints((x & 0xFF) * (y << 8 >> 8)), odd = Ints((x >> 8 & 0xFF) * (y >> 8));
    *sums += (even << 16 >> 16) + (even >> 16) + (odd << 16 >> 16) + (odd >> 16);
  }
};

constexpr Engine kInteger{true, describe_gemm<BroadcastLoop<PlainDot, 3, 2>, PlainDot>(1024, 4),
                          describe_gemv<PlainDot>(4, 4), describe_depthwise<PlainDot>()};
constexpr Engine kF32{false, describe_gemm<BroadcastLoop<F32Dot, 4, 2>, F32Dot>(512, 4),
                      describe_gemv<F32Dot>(4, 4), describe_depthwise<F32Dot>()};
constexpr Elementwise kElementwise = describe_elementwise();

}  // namespace

const Kernel kPortable{"portable", "", kVectorBytes, &kInteger, &kInteger, &kF32, &kElementwise};

}  // namespace fastgemm
