// The contract of products with weights in scale groups. docs/arithmetic.md has the arithmetic.
//
// The depth is cut into *blocks* of 32, which share the scale of their inputs. A *step* is a block,
// or half of one if the weights' groups are of 16. A *quad* is four adjacent depths.
#pragma once

#include "base/views.h"
#include "kernels/api/output.h"

namespace fastgemm {

constexpr int kBlockDepth = 32, kBlockQuads = kBlockDepth / 4;
// The second level of a K-quant has one factor for this many inputs.
constexpr int kSuperblockDepth = 256;

// A block of B-bit codes takes B *lines*, each with four bytes for every column of the panel.
// Quad q < B is in the low bits of line q. The high bits of all lines, end to end, hold the other
// quads. So most codes are read with a single mask.
struct CodePiece {
  int line, first_bit, bits;
};
// Where a quad's code continues once its lowest `done` bits have been read.
constexpr CodePiece piece_of(int bits, int quad, int done) {
  if (quad < bits) return {quad, 0, bits};
  const int position = (quad - bits) * bits + done, first = bits + position % (8 - bits);
  return {position / (8 - bits), first, 8 - first < bits - done ? 8 - first : bits - done};
}

// What the codes stand for. A weight is scale * (value - zero + addend) + offset, where
// the addend holds a group's own zero point. If `zero` is below 16, addends are from 0 to `zero`.
struct Coding {
  int bits;        // 2, 4, 5, 6 or 8
  int value_bits;  // values of 8 bits are int8, and narrower ones unsigned
  Byte table[16];  // the value of each code, if value_bits is not bits
  int zero;
  int step;  // 16 or 32
};

// One number for each group of each column, as [panel][group][panel_columns].
struct GroupField {
  const Byte* data;  // null if the weights have no such field
  Index panel_stride;
  Number number;
  Index steps;  // in one group
};

// Scales and offsets of int8 are multiplied by factors, which are a float32 for each superblock.
enum Field : std::uint8_t { kScales, kScaleFactors, kOffsets, kOffsetFactors, kAddends, kFields };

struct GroupedPanels {
  Coding coding;
  Index blocks;
  const Byte* codes;  // [panel][block][line]
  Index panel_stride;
  GroupField fields[kFields];
};

// sums = bias + inputs @ weights, for `columns` columns from the start of a panel.
struct GroupedJob {
  const Byte* inputs;
  Index rows, first_column, columns;
  Strip<std::int32_t> bias;  // the bits of float32 values
  Byte* totals;              // working memory: a row of a panel's floats for each row, and one more
  Byte* sums;
  Index sums_stride;
};

struct GroupedKernel {
  int panel_columns;
  int macs_per_cycle;
  Index (*inputs_bytes)(const GroupedPanels&, Index rows);
  // Quantizes dense float32 rows into the layout that `multiply` reads for this many rows.
  void (*quantize)(const GroupedPanels&, const Matrix& x, Index rows, Index depth, Byte* inputs);
  void (*multiply)(const GroupedPanels&, const GroupedJob&);
};

}  // namespace fastgemm
