#include "driver/shapes.h"

#include <cstdlib>

namespace fastgemm {
namespace {

template <Index Bytes>
void copy_elements(Index rows, Index columns, Matrix source, Matrix target) {
  const auto copy_with = [&](auto from_step, auto to_step) {
    for (Index i = 0; i < rows; ++i) {
      const Byte* __restrict from = source.at(i, 0);
      Byte* __restrict to = target.at(i, 0);
#pragma GCC unroll 8
      for (Index j = 0; j < columns; ++j)
        std::memcpy(to + j * to_step, from + j * from_step, Bytes);
    }
  };
  // The compiler vectorizes steps that it knows: these are x[::2] and x[::-1].
  using Dense = std::integral_constant<Index, Bytes>;
  if (target.column_stride != Bytes) return copy_with(source.column_stride, target.column_stride);
  if (source.column_stride == 2 * Bytes)
    return copy_with(std::integral_constant<Index, 2 * Bytes>(), Dense());
  if (source.column_stride == -Bytes)
    return copy_with(std::integral_constant<Index, -Bytes>(), Dense());
  copy_with(source.column_stride, Dense());
}

}  // namespace

void copy_matrix(const Kernel& kernel, Index element_bytes, Index rows, Index columns,
                 Matrix source, Matrix target) {
  if (columns == 1 || (rows > 1 && std::abs(target.row_stride) < std::abs(target.column_stride))) {
    std::swap(rows, columns);
    source = source.transposed();
    target = target.transposed();
  }
  if (target.column_stride == element_bytes) {
    if (source.column_stride == element_bytes) {
      for (Index i = 0; i < rows; ++i)
        std::memcpy(target.at(i, 0), source.at(i, 0), columns * element_bytes);
      return;
    }
    const bool has_transpose = element_bytes == 1 || element_bytes == 4;
    if (source.row_stride == element_bytes && has_transpose && std::min(rows, columns) >= 8) {
      const Engine& engine = element_bytes == 1 ? *kernel.integer : *kernel.real;
      return engine.transpose(source.data, source.column_stride, columns, rows, target.data,
                              target.row_stride);
    }
  }
  switch (element_bytes) {
    case 1: return copy_elements<1>(rows, columns, source, target);
    case 2: return copy_elements<2>(rows, columns, source, target);
    case 4: return copy_elements<4>(rows, columns, source, target);
    default: return copy_elements<8>(rows, columns, source, target);
  }
}

}  // namespace fastgemm
