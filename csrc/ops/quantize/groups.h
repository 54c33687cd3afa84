// Quantizes float32 weights in scale groups, by the rules in docs/arithmetic.md.
#pragma once

#include "base/views.h"
#include "runtime/team.h"

namespace fastgemm {

// Takes dense rows. It writes a byte for each weight, which is an int8 for 8 bits and the value
// plus 8 for 4 bits, and a bfloat16 scale for each group. Returns false if a weight is not finite.
bool quantize_groups(const Matrix& weights, Index rows, Index depth, Index group, int bits,
                     const Matrix& codes, const Matrix& scales, const Team& team);

}  // namespace fastgemm
