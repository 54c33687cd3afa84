// The contract of GEMV: sums[v][j] = the sum over k of vectors[v][k] * matrix[k][j], for one vector
// or a few. The matrix is read once, so it stays where it lies and is not packed.
#pragma once

#include "base/types.h"

namespace fastgemm {

constexpr Index kMaxColumnMajorVectors = 5;
// The most sums that the row-major kernel keeps for one strip of columns.
constexpr Index kMaxStripBytes = 96 << 10;
// Lists of rows change their sign at a multiple of this.
constexpr Index kSignStep = 16;

// Whether bytes are flipped as they are read, and what they are after that.
struct Reading {
  bool flip, is_unsigned;
};

struct GemvJob {
  // Each vector is followed by kMaxVectorBytes zeros. Their sign is the opposite of the matrix's if
  // the kernel mixes_signs, and otherwise the same.
  const Byte* vectors;
  Index vector_stride, count;
  const Byte* matrix;
  Index stride;  // between its rows if it is row-major, and otherwise between its columns
  Index depth, columns;
  Index loose;  // this many rows or columns, from the first, may be read four vectors too far
  Reading reading;
  Byte* sums;  // each row has room for kMaxPanelColumns more columns, which are left undefined
  Index sums_stride;
  bool accumulate;
};

struct RowMajorJob : GemvJob {
  Byte* work;         // aligned, and twice kMaxStripBytes long
  Index strip_bytes;  // of sums that stay in L1
  bool in_memory;     // the matrix is too large for the caches
  // One vector less its zero point has nine bits. A kernel that sorts_by_sign can take it as
  // magnitudes, with the offset of each one's row in `rows`, and kMaxVectorBytes zeros after those.
  // The first `negative` of them are subtracted. Any other kernel can take it as int8 values plus
  // one int8 `addend`, against an unsigned matrix.
  const Index* rows;
  Index negative;
  int addend;
};

struct GemvKernel {
  bool mixes_signs, sorts_by_sign;
  // Up to this many vectors, GEMV beats packing a large row-major matrix; and a very deep one.
  int most_vectors, most_deep_vectors;

  void (*row_major)(const RowMajorJob&);
  void (*column_major)(const GemvJob&);
  // Returns the sum of the bytes written, and pads them with zeros to a whole vector.
  std::int32_t (*copy_and_sum)(const Byte* source, Index count, Reading, Byte* target);
};

}  // namespace fastgemm
