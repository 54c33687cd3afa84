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

  void point_at(const Byte* first, Index stride) const {
    const Byte** pointers = pointers_;
#pragma GCC unroll 4
    for (Index i = 0, count = rows_; i < count; ++i, first += stride) pointers[i] = first;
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

// Whether rows of this many bytes ascend, with no room for an unmapped page between them.
inline bool has_small_gaps(const Matrix& matrix, Index bytes) {
  constexpr Index kSmallestPage = 4096;
  return matrix.row_stride > 0 && matrix.row_stride - bytes < kSmallestPage;
}

// In what follows, `reach` is how many bytes from the start of each segment will be read.

RowTable matrix_rows(const Kernel& kernel, const Matrix& matrix, Index element_bytes,
                     Index total_rows, Range rows, const Slice& slice, Index reach,
                     Scratch& scratch);

// The rows of the product's left operand. Quantized rows come as the engine's tiles want them,
// and fetching their first slice sets their scales.
RowTable fetch_rows(const Task& task, Range rows, const Slice& slice, Index reach);

// The flip that fetched rows still need before they suit the engine's tiles.
inline Byte row_flip(const Product& p) {
  return p.quantizes_rows ? 0 : flip_of(shift_to(p.engine().unsigned_rows, p.a_type));
}

// Makes rows ready for tiles, but for a flip that those do themselves, and adds their sums to
// `sums` unless that is null.
RowTable prepare_rows(const Engine& engine, const RowTable& source, Index rows, Byte flip,
                      std::int32_t* sums, Scratch& scratch);

// fetch_rows, then prepare_rows.
RowTable tile_rows(const Task& task, Range rows, const Slice& slice, std::int32_t* sums);

}  // namespace fastgemm
