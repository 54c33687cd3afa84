// Fetches rows of the left operand. A RowTable points into the user's array where it can, and into
// scratch copies where it must.
#pragma once

#include "ops/gemm/product.h"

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
    // It uses several independent vectors, because a shallow row takes only a few cycles in all.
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

// Ranges that are empty so far.
Ranges take_ranges(Index count, Scratch& scratch);

// How many of its `rows` rows of `bytes` bytes are "loose": they may be read `excess` bytes past
// their ends. Such a read must end before the last row does, and no unmapped page may fit between
// rows.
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
// This one also quantizes them. The first slice of a row sets its scale.
Matrix quantize_rows(const Task& task, Range rows, const Slice& slice);

// The flip that fetched rows still need before they suit the engine's tiles.
inline Byte row_flip(const Product& p) {
  return p.quantizes_rows ? 0 : flip_of(shift_to(p.engine().gemm.unsigned_rows, p.a_type));
}

// The rows as tiles read them, but for a flip that those do themselves. Unless `sums` is null, it
// gains `factor` times the sum of each row.
RowTable tile_rows(const Task& task, Range rows, const Slice& slice, std::int32_t* sums,
                   std::int32_t factor);

}  // namespace fastgemm
