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

constexpr Engine kInteger{true,
                          describe_gemm<BroadcastLoop<PlainDot, 3, 2>, PlainDot>(
                              /*block_depth=*/1024, /*macs_per_cycle=*/4),
                          describe_gemv<PlainDot>(/*most_vectors=*/4),
                          describe_depthwise<PlainDot>(/*most_group_outputs=*/8)};
constexpr Engine kF32{
    false,
    describe_gemm<BroadcastLoop<F32Dot, 4, 2>, F32Dot>(/*block_depth=*/512, /*macs_per_cycle=*/4),
    describe_gemv<F32Dot>(/*most_vectors=*/4),
    describe_depthwise<F32Dot>(/*most_group_outputs=*/3)};
constexpr Elementwise kElementwise = describe_elementwise();
constexpr GroupedKernel kGrouped =
    describe_grouped<QuadStepDot<PlainDot, 1, 1>>(/*macs_per_cycle=*/2);

}  // namespace

const Kernel kPortable{"portable", "",    kVectorBytes,  &kInteger,
                       &kInteger,  &kF32, &kElementwise, &kGrouped};

}  // namespace fastgemm
