// No intrinsics: the compiler maps this onto whatever the target has.
#include "kernels/vec/plain.h"
// The shared code comes second.
#include "kernels/describe.h"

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

constexpr Engine kInteger = describe_engine<BroadcastLoop<PlainDot, 3, 2>, PlainDot>({1024, 4, 4});
constexpr Engine kReal = describe_engine<BroadcastLoop<RealDot, 4, 2>, RealDot>({512, 4, 4});
constexpr Elementwise kElementwise = describe_elementwise();

}  // namespace

const Kernel kPortable{"portable", kVectorBytes, &kInteger, &kInteger, &kReal, &kElementwise};

}  // namespace fastgemm
