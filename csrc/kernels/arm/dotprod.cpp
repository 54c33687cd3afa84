#include "kernels/vec/neon.h"
// The shared code comes second.
#include "kernels/arm/lane_loop.h"
#include "kernels/arm/sdot.h"
#include "kernels/describe.h"

namespace fastgemm {
namespace {

constexpr Engine kInteger = describe_engine<LaneLoop<Sdot>, Sdot>({1536, 32, 16});
constexpr Engine kUnsigned = with_unsigned_tiles<LaneLoop<Udot>, Udot>(kInteger);

}  // namespace

const Kernel kDotprod{"dotprod",  kVectorBytes, &kInteger,
                      &kUnsigned, &kNeonReal,   &kNeonElementwise};

}  // namespace fastgemm
