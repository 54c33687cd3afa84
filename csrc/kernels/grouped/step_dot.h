// A StepDot is an instruction set's exact integer product of one step of inputs and weights:
//
//   kRows, kVectors   the rows in flight, and the vectors of columns whose weights stay in
//   registers kPair             the rows that share an InputStep: 1, or 2 for square sums
//   kUnsignedValues   whether values of 8 bits must be flipped to uint8
//   arrange(w)        turns one vector's decoded quads into the operands of `add`
//   add<Bits>(sums, x, w)   adds the products of R rows, for values of that many bits
//   columns(c, r)     orders a vector with a lane for each column as the sums of row r are
//   exchange(sums)    between that order and the plain one, for one InputStep's rows
#pragma once

#include "kernels/simd/dot.h"

namespace fastgemm {
namespace {

template <int Rows, int Vectors, bool UnsignedValues = false>
struct PlainStepDot {
  static constexpr int kRows = Rows, kVectors = Vectors, kPair = 1;
  static constexpr bool kUnsignedValues = UnsignedValues;

  template <int Quads>
  static FASTGEMM_INLINE void arrange(Bytes (& /*w*/)[Quads]) {}
  static FASTGEMM_INLINE Floats columns(Floats c, int /*r*/) { return c; }
  static FASTGEMM_INLINE void exchange(Floats* /*sums*/) {}
};

// For a Dot that adds a whole quad into each lane.
template <class Dot, int Rows, int Vectors>
struct QuadStepDot : PlainStepDot<Rows, Vectors, Dot::kUnsignedRows> {
  template <int Bits, int R, int V, int Quads, class Input>
  static FASTGEMM_INLINE void add(Ints (&sums)[R][V], const Input* x, const Bytes (&w)[V][Quads]) {
    for_each_constant<Quads>([&](auto quad) FASTGEMM_INLINED {
      constexpr int kQuad = decltype(quad)::kValue;
      FASTGEMM_EACH_SUM (r, v) {
        if constexpr (Dot::kHasLanes) {
          const Bytes four_quads = load(x[r].codes + kQuad / 4 * kBlockBytes);
          sums[r][v] = Dot::template add_lane<kQuad % 4>(sums[r][v], four_quads, w[v][kQuad]);
        } else {
          Dot::add(&sums[r][v], w[v][kQuad], broadcast<Dot>(x[r].codes + 4 * kQuad));
        }
      }
    });
  }
};

// How many products of an input and a value of this many bits can be added in 16 bits.
constexpr int products_in_short(int bits) { return bits == 8 ? 2 : 256 >> bits; }

}  // namespace
}  // namespace fastgemm
