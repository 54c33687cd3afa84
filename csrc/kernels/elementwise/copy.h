// Copies that change a layout. The plain loops are ones that the compiler vectorizes once it knows
// their steps.
#pragma once

#include "kernels/simd/shuffle.h"

namespace fastgemm {
namespace {

template <class T>
void copy_rows_as(Index rows, Index columns, Matrix source, Matrix target) {
  constexpr Index kSize = sizeof(T);
  const auto copy_with = [&](Index from_step, Index to_step) FASTGEMM_INLINED {
    for (Index i = 0; i < rows; ++i) {
      const Byte* from = source.at(i, 0);
      Byte* to = target.at(i, 0);
      FASTGEMM_VECTORIZE
      for (Index j = 0; j < columns; ++j) store(to + j * to_step, load<T>(from + j * from_step));
    }
  };
  if (target.column_stride != kSize) return copy_with(source.column_stride, target.column_stride);
  if (source.column_stride == kSize) {
    for (Index i = 0; i < rows; ++i)
      __builtin_memcpy(target.at(i, 0), source.at(i, 0), columns * kSize);
    return;
  }
  if (source.column_stride == 2 * kSize) return copy_with(2 * kSize, kSize);  // x[::2]
  if (source.column_stride == -kSize) return copy_with(-kSize, kSize);        // x[::-1]
  copy_with(source.column_stride, kSize);
}

template <class T>
void copy_as(Index rows, Index columns, Matrix source, Matrix target) {
  constexpr Index kSize = sizeof(T);
  // A source that runs down its columns is transposed in registers.
  const bool transposes = target.column_stride == kSize && at_most(rows, columns) >= 8 &&
                          source.row_stride != 0 &&
                          __builtin_labs(source.row_stride) < __builtin_labs(source.column_stride);
  if (!transposes) return copy_rows_as<T>(rows, columns, source, target);
  const auto transpose = [](const Matrix& from, Index height, Index width, const Matrix& to) {
    transpose_units<kSize>(from.data, from.column_stride, width, height * kSize, 0, to.data,
                           to.row_stride);
  };
  if (source.row_stride == kSize) return transpose(source, rows, columns, target);
  // If its columns have gaps, they are first made dense, a square at a time.
  constexpr Index kSide = 64;
  Byte buffer[kSide * kSide * kSize];
  const Matrix square{buffer, kSize, kSide * kSize};
  for (Index j = 0; j < columns; j += kSide) {
    for (Index i = 0; i < rows; i += kSide) {
      const Index height = at_most(rows - i, kSide), width = at_most(columns - j, kSide);
      copy_rows_as<T>(width, height, source.from(i, j).transposed(), square.transposed());
      transpose(square, height, width, target.from(i, j));
    }
  }
}

inline void copy(Index element_bytes, Index rows, Index columns, Matrix source, Matrix target) {
  // The inner loop runs along the target's memory, unless that would give it one element.
  const bool by_columns = __builtin_labs(target.row_stride) < __builtin_labs(target.column_stride);
  if (rows > 1 && (columns == 1 || by_columns))
    return copy(element_bytes, columns, rows, source.transposed(), target.transposed());
  if (element_bytes == 1) return copy_as<std::uint8_t>(rows, columns, source, target);
  if (element_bytes == 2) return copy_rows_as<std::uint16_t>(rows, columns, source, target);
  if (element_bytes == 4) return copy_as<std::uint32_t>(rows, columns, source, target);
  copy_rows_as<std::uint64_t>(rows, columns, source, target);
}

template <class T, class Vector>
void repeat_as(const Byte* source, Index count, Index times, Byte* target) {
  constexpr Index kSize = sizeof(T);
  Index i = 0;
  for (; times == 2 && (count - i) * kSize >= kVectorBytes; i += kVectorBytes / kSize) {
    const Bytes x = order_before_zip(load(source + i * kSize), 2);
    const Zipped doubled = zip<kSize>(x, x);
    store(target + 2 * i * kSize, doubled.low);
    store(target + 2 * i * kSize + kVectorBytes, doubled.high);
  }
  // Each store may run too far, and the next one overwrites the excess.
  for (; i < count; ++i) {
    const auto copies = splat<Vector>(load<T>(source + i * kSize));
    Byte* to = target + i * times * kSize;
    store(to, copies);
    for (Index at = kVectorBytes; at < times * kSize; at += kVectorBytes) store(to + at, copies);
  }
}

inline void repeat(Index element_bytes, const void* source, Index count, Index times,
                   void* target) {
  if (times == 1) return void(__builtin_memcpy(target, source, count * element_bytes));
  (element_bytes == 1 ? repeat_as<Byte, Bytes>
                      : repeat_as<std::int32_t, Ints>)(static_cast<const Byte*>(source), count,
                                                       times, static_cast<Byte*>(target));
}

}  // namespace
}  // namespace fastgemm
