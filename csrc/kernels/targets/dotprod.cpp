// The kernel for Arm cores with SDOT, which adds four products into each lane.
#include "kernels/simd/neon.h"
// The shared code needs the vector operations, and so comes second.
#include "kernels/gemm/lane_loop.h"
#include "kernels/targets/describe.h"
#include "kernels/targets/sdot.h"

namespace fastgemm {
namespace {

constexpr Engine kInteger{
    true, describe_gemm<LaneLoop<Sdot>, Sdot>(/*block_depth=*/1536, /*macs_per_cycle=*/32),
    describe_gemv<Sdot>(/*most_vectors=*/16), describe_depthwise<Sdot>(/*most_group_outputs=*/8)};
// Tiles of uint8 by uint8 spare both operands their flips, and the left one its copy.
constexpr Engine kUnsigned{
    true,
    describe_gemm<LaneLoop<Udot>, Udot>(/*block_depth=*/1536, /*macs_per_cycle=*/32,
                                        /*unsigned_columns=*/true),
    kInteger.gemv, kInteger.depthwise};
constexpr GroupedKernel kGrouped = describe_grouped<QuadStepDot<Sdot, 2, 2>>(/*macs_per_cycle=*/22);

}  // namespace

const Kernel kDotprod{"dotprod",  "asimd asimddp", kVectorBytes,      &kInteger,
                      &kUnsigned, &kNeonF32,       &kNeonElementwise, &kGrouped};

}  // namespace fastgemm
