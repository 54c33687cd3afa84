#pragma once

#include <vector>

#include "kernel.h"

namespace fastgemm {

// The offsets of those `minimum` bytes of a dense matrix that lie fewer than 16 along the depth
// from the last one kept.
std::vector<std::int64_t> find_crowded_minimums(const Byte* weights, Index rows, Index columns,
                                                bool depth_is_rows, Byte minimum);

}  // namespace fastgemm
