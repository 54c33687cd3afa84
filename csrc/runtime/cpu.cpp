#include "runtime/cpu.h"

#include <utility>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace fastgemm {
namespace {

using Checks = std::vector<std::pair<const char*, bool>>;

[[maybe_unused]] bool bit(unsigned long word, int index) { return (word >> index & 1) != 0; }

#if defined(__x86_64__)

struct Registers {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Registers cpuid(unsigned leaf, unsigned subleaf) {
  Registers r;
  __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
  return r;
}

Checks check_features() {
  const Registers basic = cpuid(1, 0), extended = cpuid(7, 0);
  const Registers newest = extended.eax >= 1 ? cpuid(7, 1) : Registers{};
  // Wide registers are usable only if the OS saves them.
  Registers saved;
  if (bit(basic.ecx, 27)) asm volatile("xgetbv" : "=a"(saved.eax), "=d"(saved.edx) : "c"(0));
  const bool ymm = (saved.eax & 0x06) == 0x06, zmm = (saved.eax & 0xE6) == 0xE6;
  return {
      {"avx", ymm && bit(basic.ecx, 28)},         {"fma", ymm && bit(basic.ecx, 12)},
      {"avx2", ymm && bit(extended.ebx, 5)},      {"bmi2", bit(extended.ebx, 8)},
      {"avx_vnni", ymm && bit(newest.eax, 4)},    {"avx512f", zmm && bit(extended.ebx, 16)},
      {"avx512dq", zmm && bit(extended.ebx, 17)}, {"avx512bw", zmm && bit(extended.ebx, 30)},
      {"avx512vl", zmm && bit(extended.ebx, 31)}, {"avx512_vnni", zmm && bit(extended.ecx, 11)}};
}

#elif defined(__aarch64__) && defined(__APPLE__)

bool enabled(const char* name) {
  int value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 && value != 0;
}

Checks check_features() {
  return {{"asimd", true},
          {"asimddp", enabled("hw.optional.arm.FEAT_DotProd")},
          {"i8mm", enabled("hw.optional.arm.FEAT_I8MM")}};
}

#elif defined(__aarch64__) && defined(__linux__)

Checks check_features() {
  const unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
  return {{"asimd", bit(first, 1)}, {"asimddp", bit(first, 20)}, {"i8mm", bit(second, 13)}};
}

#else

Checks check_features() { return {}; }

#endif

}  // namespace

std::vector<std::string> cpu_features() {
  std::vector<std::string> names;
  for (const auto& [name, present] : check_features()) {
    if (present) names.emplace_back(name);
  }
  return names;
}

bool is_zen4() noexcept {
#if defined(__x86_64__)
  // Only AMD has this family, and its Zen 3 members lack AVX-512.
  return (cpuid(1, 0).eax & 0x0FF00F00) == 0x00A00F00 && bit(cpuid(7, 0).ebx, 16);
#else
  return false;
#endif
}

}  // namespace fastgemm
