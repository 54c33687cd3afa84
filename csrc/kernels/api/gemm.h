// The contract of GEMM: packing the operands, and multiplying them in register tiles.
#pragma once

#include "kernels/api/output.h"

namespace fastgemm {

// Row tables hold a multiple of this many rows, with the last real one repeated.
constexpr Index kRowBundle = 4;
// The height of every kernel's largest tile divides this, and so does the width of its vectors.
constexpr Index kRowStep = 48;
constexpr Index kMaxTileRows = 6;

// Rows of the left operand, wherever they lie. A row is `segments` pieces of `length` elements:
// one piece for a matrix, and one for each row or tap of the filter in a convolution.
struct RowTable {
  const Byte* const* pointers;  // [segment * pitch + row]
  Index pitch, segments, length;
};

// The right operand as tiles read it. Each panel is [depth /
// interleave][panel_columns][interleave], with zeros for padding.
struct Panels {
  Byte* data;
  Index panel_stride;
  Index depth_stride;  // from one float32 depth to the next; 8-bit panels are always dense
  bool* safe;          // for each panel, what is_safe says; null if the kernel has no such check
  Index ahead;         // from a panel to the memory worth prefetching meanwhile, or 0 for none
};

// The value that the sum at (i, j) starts from:
// columns[j] + rows[i] + the first `products` of row_factors[p][i] * column_factors[p][j].
// Column arrays are read in whole vectors. For float32 the terms are bits, and only one is not 0.
struct Start {
  const std::int32_t* columns;  // null for zeros, and then the rest is ignored
  const std::int32_t* rows;     // null for zeros
  int products;
  const std::int32_t *row_factors[2], *column_factors[2];
};

// sums = start + a @ b, added to what `sums` holds if `accumulate`. a.length is a multiple of
// depth_step, and `a` has been through pack_rows if the kernel needs that.
struct MultiplyJob {
  RowTable a;
  Panels b;
  Index rows, columns;
  Start start;
  Byte* sums;
  Index sums_stride;
  bool accumulate;
  bool flip;  // the rows as they are read; ignored unless the kernel has tile_flips
};

// Multiplies and runs the output stage in one pass, ignoring the `sums` of both jobs. It takes only
// whole tiles of rows, safe panels, a depth above 0 and a start with `columns`.
using FusedMultiply = void (*)(const MultiplyJob&, const StageJob&);

// Writes whole panels, their depth padded to depth_step, but may skip empty vectors of float32.
struct PackWeightsJob {
  const Byte* source;
  Index stride;  // between the rows of a row-major source, or the columns of a column-major one
  Index depth, columns;
  Byte flip;
  Byte* panels;
  Index panel_stride;
  std::int32_t* sums;  // of each column of whole panels, to add to if that is cheap; or null
};

// Joins each row's segments, each padded to depth_step, in the layout that the tile reads. It reads
// and writes whole vectors and whole bundles of rows.
struct PackRowsJob {
  RowTable source;
  Index rows;
  Byte flip;
  Byte* packed;  // null to compute the sums alone
  Index packed_stride;
  std::int32_t* sums;  // unless null, each gains `factor` times the sum of its flipped row
  std::int32_t factor;
};

// sums += x @ panel, for dense float32 rows and one whole panel of 16-bit floats.
constexpr int kMaxHalfRows = 4;
struct HalfJob {
  const Byte* x;
  Index x_stride, rows, depth;
  Number number;
  const Byte* panel;
  Byte* sums;
  Index sums_stride;
};

struct GemmKernel {
  int tile_rows, panel_columns;
  int interleave;      // consecutive depths that one column keeps together in a panel
  int depth_step;      // tiles consume the depth in multiples of this
  int block_depth;     // the deepest panel that stays in cache beside its rows
  int macs_per_cycle;  // roughly, to judge when threads pay
  bool unsigned_rows, unsigned_columns;  // whether tiles take each operand as uint8 or as int8
  bool tile_flips;                       // tiles can flip rows as they read them
  int packed_row_bytes;  // of one element after pack_rows, or 0 if tiles read rows as they are

  void (*multiply)(const MultiplyJob&);
  // These two return whether they added to the sums.
  bool (*pack_row_major)(const PackWeightsJob&);
  bool (*pack_column_major)(const PackWeightsJob&);
  void (*multiply_half_panel)(const HalfJob&);  // null for 8-bit kernels
  // The rest are null for float32. The first returns null for the less common stages.
  FusedMultiply (*choose_fused)(const StageKind&);
  void (*pack_rows)(const PackRowsJob&);
  bool (*is_safe)(const Byte* panel, Index depth);  // null unless tiles add products in 16 bits
};

}  // namespace fastgemm
