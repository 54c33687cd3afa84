// Moves of fewer than 16 bytes for little-endian CPUs without byte masks.
// They touch no byte outside the range and keep the data in registers.
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

using Words = std::uint64_t __attribute__((vector_size(16)));

FASTGEMM_INLINE std::uint64_t load_under_8(const Byte* source, Index count) {
  using Word = std::uint64_t;
  if (count >= 4) {
    return load<std::uint32_t>(source) | Word{load<std::uint32_t>(source + count - 4)}
                                             << (8 * (count - 4));
  }
  if (count >= 2) return load<std::uint16_t>(source) | Word{source[count - 1]} << (8 * (count - 1));
  return count != 0 ? source[0] : 0;
}

FASTGEMM_INLINE Words load_up_to_16(const Byte* source, Index count) {
  if (count >= 16) return load<Words>(source);
  if (count <= 8)
    return Words{count == 8 ? load<std::uint64_t>(source) : load_under_8(source, count), 0};
  return Words{load<std::uint64_t>(source),
               load<std::uint64_t>(source + count - 8) >> (8 * (16 - count))};
}

FASTGEMM_INLINE void store_up_to_16(Byte* target, Words words, Index count) {
  if (count >= 16) return store(target, words);
  std::uint64_t word = words[0];
  if ((count & 8) != 0) {
    store(target, word);
    target += 8;
    word = words[1];
  }
  if ((count & 4) != 0) {
    store(target, static_cast<std::uint32_t>(word));
    target += 4;
    word >>= 32;
  }
  if ((count & 2) != 0) {
    store(target, static_cast<std::uint16_t>(word));
    target += 2;
    word >>= 16;
  }
  if ((count & 1) != 0) *target = static_cast<Byte>(word);
}

}  // namespace
}  // namespace fastgemm
