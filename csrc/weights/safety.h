// Finds the weights that keep a panel from the neon kernel's 16-bit trick; see docs/arithmetic.md.
#pragma once

#include <vector>

#include "base/types.h"

namespace fastgemm {

// The offsets of those `minimum` bytes of a dense matrix that lie fewer than 16 along the depth
// from the last one kept.
std::vector<std::int64_t> find_crowded_minimums(const Byte* weights, Index rows, Index columns,
                                                bool depth_is_rows, Byte minimum);

}  // namespace fastgemm
