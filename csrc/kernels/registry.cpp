#include "kernels/registry.h"

namespace fastgemm {

const Kernel* const kKernels[] = {
#if defined(__x86_64__)
    &kAvx512Vnni, &kAvxVnni, &kAvx2,
#elif defined(__aarch64__)
    &kI8mm, &kDotprod, &kNeon,
#endif
    &kPortable, nullptr};

}  // namespace fastgemm
