// Everything about the machine that is known only at run time. Python fills it in at import, and
// tests shrink the caches to reach the branches for large arrays with small ones.
#pragma once

#include "base/types.h"

namespace fastgemm {

// Waking another thread pays only if it gets about this much work.
constexpr double kCyclesPerThread = 15000;

enum class CacheLevel : std::uint8_t { kL1, kL2, kL3, kMemory };

struct Tuning {
  Index l1_bytes = 32 << 10, l2_bytes = 512 << 10, l3_bytes = 12 << 20;
  bool threads_chosen_by_user = false;  // and so allowed to outnumber the CPUs

  // What one operand may fill of each cache. The rest is left for the other operands.
  Index l1_room() const { return l1_bytes * 3 / 4; }
  Index l2_room() const { return l2_bytes / 2; }

  // Where an array of this size probably stays between calls.
  CacheLevel level_of(Index bytes) const {
    if (bytes > l3_bytes) return CacheLevel::kMemory;
    return bytes > l2_room()   ? CacheLevel::kL3
           : bytes > l1_room() ? CacheLevel::kL2
                               : CacheLevel::kL1;
  }
};

inline Tuning tuning;

}  // namespace fastgemm
