// Wider vectors consist of 16-byte blocks, and need these operations to move data between them.
// With a single block there is nothing to move.
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

// Block b comes from source + b * stride.
FASTGEMM_INLINE Bytes load_blocks(const Byte* source, Index /*stride*/) { return load(source); }

// Combines all blocks into the first.
template <class Vector, class Combine>
FASTGEMM_INLINE Vector fold_blocks(Vector x, Combine /*combine*/) {
  return x;
}

// The even blocks of x and then of y, and their odd ones.
FASTGEMM_INLINE Zipped unzip_blocks(Bytes x, Bytes y) { return {x, y}; }

// Reorders x so that zipping `ways` such vectors within blocks leaves the columns in order.
FASTGEMM_INLINE Bytes order_before_zip(Bytes x, int /*ways*/) { return x; }

// Restores the order of the columns after `ways` vectors have been narrowed within blocks.
FASTGEMM_INLINE Bytes order_after_narrow(Bytes x, int /*ways*/) { return x; }

// Marks a loaded value that has several uses, so that the compiler does not load it for each.
FASTGEMM_INLINE Bytes loaded_once(Bytes x) { return x; }

}  // namespace
}  // namespace fastgemm
