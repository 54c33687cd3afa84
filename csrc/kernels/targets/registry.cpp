// The list of kernels. The build names those that its compiler could assemble, best first.
#include "kernels/targets/registry.h"

const fastgemm::Kernel* const fastgemm::kKernels[] = {FASTGEMM_KERNELS nullptr};
