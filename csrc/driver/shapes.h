// Ranges, strided matrices and pieces of the depth.
#pragma once

#include <algorithm>

#include "kernel.h"
#include "runtime/memory.h"

namespace fastgemm {

constexpr Index size_of(Type type) {
  constexpr Index kSizes[] = {1, 1, 4, 2, 4, 8, 8};
  return kSizes[static_cast<int>(type)];
}

inline const Engine& engine_for(const Kernel& kernel, Type type) {
  if (type == Type::kFloat32) return *kernel.real;
  return type == Type::kUint8 ? *kernel.for_uint8 : *kernel.integer;
}

// Whether it multiplies uint8 by int8. If not, its skinny loops take like with like, and its
// depthwise loop int8 with int8.
inline bool mixes_signs(const Engine& engine) {
  return engine.unsigned_rows != engine.unsigned_columns;
}

struct Range {
  Index begin, end;

  Index size() const { return end - begin; }
};

// The last piece takes in a remainder of up to `slack`.
template <class Action>
void for_each_piece(Range range, Index size, Index slack, Action action) {
  for (Index at = range.begin, end = at; at < range.end; at = end) {
    end = range.end - at <= size + slack ? range.end : at + size;
    action(Range{at, end});
  }
}

template <class Action>
void for_each_piece(Range range, Index size, Action action) {
  for_each_piece(range, size, 0, action);
}

// The size of equal pieces, a multiple of `step` and about `limit` at most, that cover `total`.
inline Index even_piece(Index total, Index limit, Index step) {
  return total <= limit ? std::max<Index>(total, 1)
                        : round_up(ceil_div(total, ceil_div(total, limit)), step);
}

struct Matrix {
  Byte* data = nullptr;
  Index row_stride = 0, column_stride = 0;  // bytes

  Byte* at(Index row, Index column) const {
    return data + row * row_stride + column * column_stride;
  }
  Matrix from(Index row, Index column) const {
    return {at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// Copies between any two layouts.
void copy_matrix(const Kernel& kernel, Index element_bytes, Index rows, Index columns,
                 Matrix source, Matrix target);

// Part of a product's depth: `length` elements from `begin` in each of some segments (see
// RowTable). A slice of several segments holds them whole.
struct Slice {
  Index first_segment, segments, begin, length;

  Index elements() const { return segments * length; }
};

// Any product this deep fits int32, whatever its zero points.
constexpr Index kSpanDepth = 32768;

// Calls action(piece, is_first, is_last) on pieces of at most `limit` elements, a multiple of 16.
template <class Action>
void for_each_slice(const Slice& whole, Index limit, Action action) {
  if (whole.elements() <= limit) return action(whole, true, true);
  const Range segments{whole.first_segment, whole.first_segment + whole.segments};
  const Range elements{whole.begin, whole.begin + whole.length};
  const Index together = even_piece(whole.segments, std::max<Index>(limit / whole.length, 1), 1);
  for_each_piece(segments, together, [&](Range s) {
    for_each_piece(elements, even_piece(whole.length, limit, limit % 64 == 0 ? 64 : 16),
                   [&](Range e) {
                     action(Slice{s.begin, s.size(), e.begin, e.size()},
                            s.begin == segments.begin && e.begin == elements.begin,
                            s.end == segments.end && e.end == elements.end);
                   });
  });
}

}  // namespace fastgemm
