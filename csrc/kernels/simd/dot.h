// A Dot is an instruction set's exact multiply-add on whole vectors:
//
//   Sum            Ints or Floats
//   kElement       bytes per element
//   kDepth         adjacent products that it adds into one lane
//   kSums          Sum vectors that one vector of elements feeds
//   kUnsignedRows  whether it multiplies uint8 by int8, rather than like by like
//   kIsDotProduct  whether one instruction adds four products
//   add(sums, a, b)            b is int8
//   add_unsigned(sums, a, b)   b is uint8; only without kUnsignedRows
//   add_lane<Lane, Unsigned>(sum, a, b)   one lane of `a` serves for all; only with kHasLanes
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

template <int Depth, bool UnsignedRows>
struct IntegerDot {
  using Sum = Ints;
  static constexpr int kElement = 1, kDepth = Depth, kSums = 4 / Depth;
  static constexpr bool kUnsignedRows = UnsignedRows, kHasLanes = false, kIsDotProduct = false;
};

struct F32Dot {
  using Sum = Floats;
  static constexpr int kElement = 4, kDepth = 1, kSums = 1;
  static constexpr bool kUnsignedRows = false, kHasLanes = false, kIsDotProduct = false;

  static FASTGEMM_INLINE void add(Sum* sums, Bytes a, Bytes b) {
    *sums = multiply_add(*sums, Floats(a), Floats(b));
  }
};

// For a b of either sign, with the kind of `a` that suits it.
template <class Dot, bool UnsignedB>
FASTGEMM_INLINE void add_either(typename Dot::Sum* sums, Bytes a, Bytes b) {
  if constexpr (!UnsignedB)
    Dot::add(sums, a, b);
  else if constexpr (Dot::kUnsignedRows)
    Dot::add(sums, b, a);
  else
    Dot::add_unsigned(sums, a, b);
}

// For sums that will be folded, where it does not matter which lane takes a product.
template <class Dot, bool UnsignedB = false>
FASTGEMM_INLINE void add_anywhere(typename Dot::Sum& sum, Bytes a, Bytes b) {
  if constexpr (Dot::kSums == 1)
    add_either<Dot, UnsignedB>(&sum, a, b);
  else
    Dot::template add_anywhere<UnsignedB>(sum, a, b);
}

// The kDepth elements at `source`, repeated for every column.
template <class Dot>
FASTGEMM_INLINE Bytes broadcast(const Byte* source) {
  if constexpr (Dot::kElement == 4) return Bytes(splat<Floats>(load<float>(source)));
  if constexpr (Dot::kDepth == 2) return Bytes(splat<Shorts>(load<std::int16_t>(source)));
  return Bytes(splat<Ints>(load<std::int32_t>(source)));
}

}  // namespace
}  // namespace fastgemm
