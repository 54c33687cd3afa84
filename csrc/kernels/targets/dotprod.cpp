// The kernel for Arm cores with SDOT, which adds four products into each lane.
#include "kernels/simd/neon.h"
// The shared code needs the vector operations, and so comes second.
#include "kernels/gemm/lane_loop.h"
#include "kernels/targets/describe.h"
#include "kernels/targets/sdot.h"

namespace fastgemm {
namespace {

constexpr Engine kInteger{true, describe_gemm<LaneLoop<Sdot>, Sdot>(1536, 32),
                          describe_gemv<Sdot>(16, 16), describe_depthwise<Sdot>()};
// Tiles of uint8 by uint8 spare both operands their flips, and the left one its copy.
constexpr Engine kUnsigned{true, describe_gemm<LaneLoop<Udot>, Udot>(1536, 32, true), kInteger.gemv,
                           kInteger.depthwise};

}  // namespace

const Kernel kDotprod{"dotprod",  "asimd asimddp", kVectorBytes,     &kInteger,
                      &kUnsigned, &kNeonF32,       &kNeonElementwise};

}  // namespace fastgemm
