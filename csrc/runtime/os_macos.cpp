// The answers of os.h on macOS, which has no CPU affinity.
#include <sys/sysctl.h>

#include "runtime/os.h"

namespace fastgemm {

static int setting(const char* name) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

Features arm_features() {
  return {{"asimd", true},
          {"asimddp", setting("hw.optional.arm.FEAT_DotProd") != 0},
          {"i8mm", setting("hw.optional.arm.FEAT_I8MM") != 0}};
}

int allowed_cpus() { return setting("hw.logicalcpu"); }

}  // namespace fastgemm
