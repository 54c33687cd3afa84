// A Dot is an instruction set's exact multiply-add on whole vectors:
//
//   Sum            Ints or Floats
//   kElement       bytes per element
//   kGroup         adjacent products that go into one lane
//   kSums          Sum vectors that one vector of elements feeds
//   kUnsignedRows  whether it multiplies uint8 by int8, rather than like by like
//   kIsDotProduct  whether one instruction adds a group of four
//   add(sums, a, b)            b is int8
//   add_unsigned(sums, a, b)   b is uint8; only without kUnsignedRows
//   add_lane<Lane, Unsigned>(sum, a, b)   one lane of `a` serves for all; only with kHasLanes
#pragma once

#include "kernels/vec/types.h"

namespace fastgemm {
namespace {

template <int Group, bool UnsignedRows>
struct IntegerDot {
  using Sum = Ints;
  static constexpr int kElement = 1, kGroup = Group, kSums = 4 / Group;
  static constexpr bool kUnsignedRows = UnsignedRows, kHasLanes = false, kIsDotProduct = false;
};

struct RealDot {
  using Sum = Floats;
  static constexpr int kElement = 4, kGroup = 1, kSums = 1;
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

// One group of elements, repeated for every column.
template <class Dot>
FASTGEMM_INLINE Bytes repeat_group(const Byte* group) {
  if constexpr (Dot::kElement == 4) return Bytes(splat<Floats>(load<float>(group)));
  if constexpr (Dot::kGroup == 2) return Bytes(splat<Shorts>(load<std::int16_t>(group)));
  return Bytes(splat<Ints>(load<std::int32_t>(group)));
}

// How far apart to take `ways` of `count` rows. An odd number spreads them over the cache's sets.
constexpr Index odd_spacing(Index count, int ways) {
  return at_least<Index>((count / ways - 1) | 1, 1);
}

template <int Element>
FASTGEMM_INLINE Bytes flipped(Bytes x, Bytes flips) {
  return Element == 1 ? x ^ flips : x;
}

// Calls Kernel::run<Dot, Unsigned, Flip>(job) for the way that the job reads its large operand.
template <class Kernel, class Dot, class Job>
void run_for_reading(const Job& job) {
  if constexpr (Dot::kElement == 1) {
    if (job.reading.is_unsigned) {
      return job.reading.flip ? Kernel::template run<Dot, true, true>(job)
                              : Kernel::template run<Dot, true, false>(job);
    }
    if (job.reading.flip) return Kernel::template run<Dot, false, true>(job);
  }
  Kernel::template run<Dot, false, false>(job);
}

}  // namespace
}  // namespace fastgemm
