// A Dot is an instruction set's exact multiply-add on whole vectors:
//
//   Sum            Ints or Floats
//   kElement       bytes per element
//   kGroup         adjacent products that go into one lane
//   kSums          Sum vectors that one vector of elements feeds
//   kUnsignedRows  whether `a` is uint8; `b` is always int8
//   add(sums, a, b)
//   add_anywhere(sum, a, b)   only if kSums > 1
#pragma once

#include "kernels/vec/types.h"

namespace fastgemm {
namespace {

template <int Group, bool UnsignedRows>
struct IntegerDot {
  using Sum = Ints;
  static constexpr int kElement = 1, kGroup = Group, kSums = 4 / Group;
  static constexpr bool kUnsignedRows = UnsignedRows;
};

struct RealDot {
  using Sum = Floats;
  static constexpr int kElement = 4, kGroup = 1, kSums = 1;
  static constexpr bool kUnsignedRows = false;

  static FASTGEMM_INLINE void add(Sum* sums, Bytes a, Bytes b) {
    *sums = multiply_add(*sums, Floats(a), Floats(b));
  }
};

// For sums that will be folded, where it does not matter which lane takes a product.
template <class Dot>
FASTGEMM_INLINE void add_anywhere(typename Dot::Sum& sum, Bytes a, Bytes b) {
  if constexpr (Dot::kSums == 1) Dot::add(&sum, a, b);
  else Dot::add_anywhere(sum, a, b);
}

// One group of elements, repeated for every column.
template <class Dot>
FASTGEMM_INLINE Bytes repeat_group(const Byte* group) {
  if constexpr (Dot::kElement == 4) return Bytes(splat<Floats>(load<float>(group)));
  if constexpr (Dot::kGroup == 2) return Bytes(splat<Shorts>(load<std::int16_t>(group)));
  return Bytes(splat<Ints>(load<std::int32_t>(group)));
}

template <int Element>
FASTGEMM_INLINE Bytes flipped(Bytes x, Bytes flips) {
  return Element == 1 ? x ^ flips : x;
}

}  // namespace
}  // namespace fastgemm
