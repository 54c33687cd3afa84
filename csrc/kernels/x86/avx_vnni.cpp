#include "kernels/vec/avx2.h"
// The shared code comes second.
#include "kernels/describe.h"

namespace fastgemm {
namespace {

struct VnniDot : IntegerDot<4, true> {
  static constexpr bool kIsDotProduct = true;

  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    *sums = Ints(_mm256_dpbusd_avx_epi32(Raw(*sums), Raw(a), Raw(b)));
  }
};

constexpr Engine kInteger = describe_engine<BroadcastLoop<VnniDot, 6, 2>, VnniDot>({1024, 64, 36});

}  // namespace

const Kernel kAvxVnni{"avx_vnni", kVectorBytes, &kInteger,
                      &kInteger,  &kAvx2Real,   &kAvx2Elementwise};

}  // namespace fastgemm
