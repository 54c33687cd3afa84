// Row sources: each makes a RowTable that points into the user's array where it can, and into
// scratch copies where it must.
#pragma once

#include "driver/product.h"

namespace fastgemm {

// A table of `rows` rows to fill in; finish() pads it to whole bundles.
class TableBuilder {
 public:
  TableBuilder(Index rows, Index segments, Scratch& scratch)
      : rows_(rows),
        pitch_(align_up(rows, kRowBundle)),
        segments_(segments),
        pointers_(scratch.take<const Byte*>(pitch_ * segments)) {}

  const Byte** segment(Index s) const { return pointers_ + s * pitch_; }

  void point_at(const Byte* first, Index stride, Index from_row = 0) const {
    // In several independent vectors, because shallow rows take only a few cycles each.
    using Pair = Index __attribute__((vector_size(2 * sizeof(Index))));
    const Pair pair = Pair{0, stride} + reinterpret_cast<Index>(first);
    Pair next[] = {pair, pair + 2 * stride, pair + 4 * stride, pair + 6 * stride};
    for (const Byte **to = pointers_ + from_row, **end = pointers_ + rows_; to < end;) {
      for (Pair& addresses : next) {
        std::memcpy(static_cast<void*>(to), &addresses, sizeof addresses);
        addresses += 8 * stride;
        to += 2;
      }
    }
  }

  RowTable finish(Index length) const {
    for (Index s = 0; rows_ < pitch_ && s < segments_; ++s) {
      for (Index i = rows_; i < pitch_; ++i) segment(s)[i] = segment(s)[rows_ - 1];
    }
    return {pointers_, pitch_, segments_, length};
  }

 private:
  Index rows_, pitch_, segments_;
  const Byte** pointers_;
};

// With empty ranges.
RowScales take_row_scales(Index rows, Scratch& scratch);

// How many of its `rows` rows of `bytes` bytes may be read `excess` bytes past their ends: those
// where the read ends before the last row does, if no unmapped page fits between the rows.
inline Index loose_rows(const Matrix& matrix, Index rows, Index bytes, Index excess) {
  if (excess <= 0) return rows;
  constexpr Index kSmallestPage = 4096;
  if (matrix.row_stride <= 0 || matrix.row_stride - bytes >= kSmallestPage) return 0;
  return rows - (excess <= matrix.row_stride ? 1 : ceil_div(excess, matrix.row_stride));
}

RowTable table_of(const Byte* first, Index stride, Index rows, Index length, Scratch& scratch);

// `reach` is how many bytes from the start of each row will be read.
RowTable matrix_rows(const Kernel& kernel, const Matrix& matrix, Index element_bytes,
                     Index total_rows, Range rows, const Slice& slice, Index reach,
                     Scratch& scratch);

// These two put rows in scratch, where they may be read in whole vectors.
Matrix copy_rows(const Kernel& kernel, const Matrix& matrix, Index element_bytes, Range rows,
                 const Slice& slice, Scratch& scratch);
// Rows of the left operand, as the engine's tiles want them. Their first slice sets their scales.
Matrix quantize_rows(const Task& task, Range rows, const Slice& slice);

// The flip that fetched rows still need before they suit the engine's tiles.
inline Byte row_flip(const Product& p) {
  return p.quantizes_rows ? 0 : flip_of(shift_to(p.engine().unsigned_rows, p.a_type));
}

// Where to add `factor` times the sum of each row.
struct RowSums {
  std::int32_t* data;  // null for nowhere
  std::int32_t factor;
};

// Makes rows ready for tiles, but for a flip that those do themselves.
RowTable prepare_rows(const Engine& engine, const RowTable& source, Index rows, Byte flip,
                      RowSums sums, Scratch& scratch);

// The rows of the left operand, fetched and prepared.
RowTable tile_rows(const Task& task, Range rows, const Slice& slice, RowSums sums);

}  // namespace fastgemm
