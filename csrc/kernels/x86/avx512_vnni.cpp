#include "kernels/vec/avx512.h"
// The shared code comes second.
#include "kernels/describe.h"

namespace fastgemm {
namespace {

struct VnniDot : IntegerDot<4, true> {
  static constexpr bool kIsDotProduct = true;

  static FASTGEMM_INLINE void add(Ints* sums, Bytes a, Bytes b) {
    *sums = Ints(_mm512_dpbusd_epi32(Raw(*sums), Raw(a), Raw(b)));
  }
};

constexpr Engine kInteger =
    describe_engine<BroadcastLoop<VnniDot, 6, 4, UnflippedRows>, VnniDot>({2560, 128, 56, 88});
constexpr Engine kReal = describe_engine<BroadcastLoop<RealDot, 6, 4>, RealDot>({1152, 32, 56});
constexpr Elementwise kElementwise = describe_elementwise();

}  // namespace

const Kernel kAvx512Vnni{"avx512_vnni", kVectorBytes, &kInteger, &kInteger, &kReal, &kElementwise};

}  // namespace fastgemm
