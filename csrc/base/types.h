// The scalar types that every layer shares.
#pragma once

#include <cstddef>
#include <cstdint>

// Functions that kernels share with the rest must be inlined. A separate copy, compiled with a
// kernel's wide instructions, could become the one that the linker keeps for every caller.
#define FASTGEMM_INLINE inline __attribute__((always_inline))

namespace fastgemm {

using Index = std::ptrdiff_t;
using Byte = unsigned char;

enum class Type : std::uint8_t { kUint8, kInt8, kFloat32, kInt16, kInt32, kInt64, kFloat64 };
constexpr int kTypeCount = 7;

FASTGEMM_INLINE constexpr Index size_of(Type type) {
  constexpr Index kSizes[kTypeCount] = {1, 1, 4, 2, 4, 8, 8};
  return kSizes[static_cast<int>(type)];
}

// The types in which weights and their scales may be stored. Arithmetic widens them to float32.
enum class Number : std::uint8_t { kInt8, kFloat16, kBfloat16, kFloat32 };

FASTGEMM_INLINE constexpr Index size_of(Number number) {
  return number == Number::kInt8 ? 1 : number == Number::kFloat32 ? 4 : 2;
}

// No kernel has a wider vector. It is also the size of a cache line.
constexpr Index kMaxVectorBytes = 64;

}  // namespace fastgemm
