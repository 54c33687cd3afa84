// The answers of os.h on Linux, which need neither sysfs nor procfs.
#include <sched.h>
#include <sys/auxv.h>

#include "runtime/os.h"

namespace fastgemm {

Features arm_features() {
  const auto has = [](int word, int bit) { return (getauxval(word) >> bit & 1) != 0; };
  return {
      {"asimd", has(AT_HWCAP, 1)}, {"asimddp", has(AT_HWCAP, 20)}, {"i8mm", has(AT_HWCAP2, 13)}};
}

int allowed_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
}

}  // namespace fastgemm
