// On x86 the features come from CPUID. On Arm only the operating system knows them.
#include "runtime/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "runtime/os.h"

namespace fastgemm {
namespace {

#if defined(__x86_64__)
bool bit(unsigned word, int index) { return (word >> index & 1) != 0; }

struct Registers {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Registers cpuid(unsigned leaf, unsigned subleaf) {
  Registers r;
  __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
  return r;
}

Features check_features() {
  const Registers basic = cpuid(1, 0), extended = cpuid(7, 0);
  const Registers newest = extended.eax >= 1 ? cpuid(7, 1) : Registers{};
  // Wide registers are usable only if the OS saves them.
  Registers saved;
  if (bit(basic.ecx, 27)) asm volatile("xgetbv" : "=a"(saved.eax), "=d"(saved.edx) : "c"(0));
  const bool ymm = (saved.eax & 0x06) == 0x06, zmm = (saved.eax & 0xE6) == 0xE6;
  return {{"avx", ymm && bit(basic.ecx, 28)},
          {"fma", ymm && bit(basic.ecx, 12)},
          {"f16c", ymm && bit(basic.ecx, 29)},
          {"avx2", ymm && bit(extended.ebx, 5)},
          {"bmi2", bit(extended.ebx, 8)},
          {"avx_vnni", ymm && bit(newest.eax, 4)},
          {"avx512f", zmm && bit(extended.ebx, 16)},
          {"avx512dq", zmm && bit(extended.ebx, 17)},
          {"avx512bw", zmm && bit(extended.ebx, 30)},
          {"avx512vl", zmm && bit(extended.ebx, 31)},
          {"avx512_vnni", zmm && bit(extended.ecx, 11)}};
}
#elif defined(__aarch64__)
Features check_features() { return arm_features(); }
#else
Features check_features() { return {}; }
#endif

}  // namespace

std::vector<std::string> cpu_features() {
  std::vector<std::string> names;
  for (const auto& [name, present] : check_features()) {
    if (present) names.emplace_back(name);
  }
  return names;
}

}  // namespace fastgemm
