// The kernel for 256-bit VPDPBUSD, which adds four products of uint8 and int8 into each lane.
#include "kernels/simd/avx2.h"
// The shared code needs the vector operations, and so comes second.
#include "kernels/targets/describe.h"

namespace fastgemm {
namespace {

struct VnniDot : IntegerDot<4, true> {
  static constexpr bool kIsDotProduct = true;

  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    *sums = Ints(_mm256_dpbusd_avx_epi32(Raw(*sums), Raw(a), Raw(b)));
  }
};

constexpr Engine kInteger{true,
                          describe_gemm<BroadcastLoop<VnniDot, 6, 2>, VnniDot>(
                              /*block_depth=*/1024, /*macs_per_cycle=*/64),
                          describe_gemv<VnniDot>(/*most_vectors=*/36),
                          describe_depthwise<VnniDot>(/*most_group_outputs=*/8)};
constexpr GroupedKernel kGrouped =
    describe_grouped<QuadStepDot<VnniDot, 4, 1>>(/*macs_per_cycle=*/48);

}  // namespace

const Kernel kAvxVnni{"avx_vnni", "avx2 fma f16c avx_vnni", kVectorBytes, &kInteger, &kInteger,
                      &kAvx2F32,  &kAvx2Elementwise,        &kGrouped};

}  // namespace fastgemm
