// Views of memory that someone else owns. Strides are in bytes, and nothing need be aligned.
#pragma once

#include "base/types.h"

namespace fastgemm {

struct Matrix {
  Byte* data = nullptr;
  Index row_stride = 0, column_stride = 0;

  FASTGEMM_INLINE Byte* at(Index row, Index column) const {
    return data + row * row_stride + column * column_stride;
  }
  FASTGEMM_INLINE Matrix from(Index row, Index column) const {
    return {at(row, column), row_stride, column_stride};
  }
  FASTGEMM_INLINE Matrix transposed() const { return {data, column_stride, row_stride}; }
};

constexpr int kMaxAxes = 64;

struct Shape {
  int ndim = 0;
  Index sizes[kMaxAxes + 1];

  Index operator[](int axis) const { return sizes[axis]; }
  void append(Index size) { sizes[ndim++] = size; }
  Index product(int first_axis, int end_axis) const {
    Index product = 1;
    for (int axis = first_axis; axis < end_axis; ++axis) product *= sizes[axis];
    return product;
  }
};

// It holds copies of its sizes and strides, because another thread may reshape a NumPy array.
struct Array {
  Byte* data;
  Type type;
  bool is_dense;  // in C order
  Shape shape;
  Index strides[kMaxAxes];

  // The last two axes, or the last one of a vector. An axis of one element counts as contiguous.
  Matrix matrix(bool has_rows = true, bool has_columns = true) const {
    const int last = shape.ndim - 1, row_axis = has_columns ? last - 1 : last;
    return {data, has_rows && shape[row_axis] > 1 ? strides[row_axis] : 0,
            has_columns && shape[last] > 1 ? strides[last] : size_of(type)};
  }
};

}  // namespace fastgemm
