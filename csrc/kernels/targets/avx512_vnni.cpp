// The kernel for 512-bit VPDPBUSD, which adds four products of uint8 and int8 into each lane.
#include "kernels/simd/avx512.h"
// The shared code needs the vector operations, and so comes second.
#include "kernels/targets/describe.h"

namespace fastgemm {
namespace {

struct VnniDot : IntegerDot<4, true> {
  static constexpr bool kIsDotProduct = true;

  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    *sums = Ints(_mm512_dpbusd_epi32(Raw(*sums), Raw(a), Raw(b)));
  }
};

constexpr Engine kInteger{true,
                          describe_gemm<BroadcastLoop<VnniDot, 6, 4, UnflippedRows>, VnniDot>(
                              /*block_depth=*/2560, /*macs_per_cycle=*/128),
                          describe_gemv<VnniDot>(/*most_vectors=*/56, /*most_deep_vectors=*/88),
                          describe_depthwise<VnniDot>(/*most_group_outputs=*/16)};
constexpr Engine kF32{
    false,
    describe_gemm<BroadcastLoop<F32Dot, 6, 4>, F32Dot>(/*block_depth=*/1152, /*macs_per_cycle=*/32),
    describe_gemv<F32Dot>(/*most_vectors=*/56),
    describe_depthwise<F32Dot>(/*most_group_outputs=*/16)};
constexpr Elementwise kElementwise = describe_elementwise();
constexpr GroupedKernel kGrouped =
    describe_grouped<QuadStepDot<VnniDot, 4, 2>>(/*macs_per_cycle=*/96);

}  // namespace

const Kernel kAvx512Vnni{
    "avx512_vnni", "avx2 fma f16c bmi2 avx512f avx512dq avx512bw avx512vl avx512_vnni",
    kVectorBytes,  &kInteger,
    &kInteger,     &kF32,
    &kElementwise, &kGrouped};

}  // namespace fastgemm
