// Copies that change a layout. The plain loops are ones that the compiler vectorizes once it knows
// their steps.
#pragma once

#include "kernels/simd/shuffle.h"

namespace fastgemm {
namespace {

template <class T>
void copy_as(Index rows, Index columns, Matrix source, Matrix target) {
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
  if constexpr (kSize == 1 || kSize == 4) {
    if (source.row_stride == kSize && at_most(rows, columns) >= 8) {
      return transpose_units<kSize>(source.data, source.column_stride, columns, rows * kSize, 0,
                                    target.data, target.row_stride);
    }
  }
  if (source.column_stride == 2 * kSize) return copy_with(2 * kSize, kSize);  // x[::2]
  if (source.column_stride == -kSize) return copy_with(-kSize, kSize);        // x[::-1]
  copy_with(source.column_stride, kSize);
}

inline void copy(Index element_bytes, Index rows, Index columns, Matrix source, Matrix target) {
  // The inner loop runs along the target's memory, unless that would give it one element.
  const bool by_columns = __builtin_labs(target.row_stride) < __builtin_labs(target.column_stride);
  if (rows > 1 && (columns == 1 || by_columns))
    return copy(element_bytes, columns, rows, source.transposed(), target.transposed());
  if (element_bytes == 1) return copy_as<std::uint8_t>(rows, columns, source, target);
  if (element_bytes == 2) return copy_as<std::uint16_t>(rows, columns, source, target);
  if (element_bytes == 4) return copy_as<std::uint32_t>(rows, columns, source, target);
  copy_as<std::uint64_t>(rows, columns, source, target);
}

template <class T, class Vector>
void repeat_as(const Byte* source, Index count, Index times, Byte* target) {
  constexpr Index kSize = sizeof(T);
  Index i = 0;
  // Zipping a vector with itself doubles each element.
  for (; times == 2 && (count - i) * kSize >= kBlockBytes; i += kBlockBytes / kSize) {
    const Bytes x = load_blocks(source + i * kSize, 0);
    const Zipped doubled = zip<kSize>(x, x);
    store(target + 2 * i * kSize, doubled.low);
    store(target + 2 * i * kSize + kBlockBytes, doubled.high);
  }
  // Each store may run too far, and the next one overwrites the excess.
  for (; i < count; ++i) {
    const auto copies = splat<Vector>(load<T>(source + i * kSize));
    for (Index at = 0; at < times * kSize; at += kVectorBytes)
      store(target + i * times * kSize + at, copies);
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
