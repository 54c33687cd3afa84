// The scans with which a search rejects most of its int32 or float32 scores.
#pragma once

#include "kernels/simd/shuffle.h"

namespace fastgemm {
namespace {

template <class Vector, class T>
void row_maxima_of(Matrix values, Index rows, Index columns, T lowest, T* maxima) {
  const Index last = (columns - 1) / kLanes * kLanes;
  const auto is_column = Ints(first_bytes_mask((columns - last) * 4));
  const auto floor = splat<Vector>(lowest);
  for (Index row = 0; row < rows; row += kRowBundle) {
    Vector highest[kRowBundle] = {floor, floor, floor, floor};
    const auto step = [&](Index column, bool is_last) FASTGEMM_INLINED {
      FASTGEMM_UNROLL
      for (int r = 0; r < kRowBundle; ++r) {
        const auto x = load<Vector>(values.at(at_most(row + r, rows - 1), 0) + column * 4);
        highest[r] = at_least(highest[r], !is_last ? x : is_column != 0 ? x : floor);
      }
    };
    for (Index column = 0; column < last; column += kLanes) step(column, false);
    step(last, true);
    store(maxima + row, fold_bundle(highest, kLarger));
  }
}

inline void row_maxima(Type type, Matrix values, Index rows, Index columns, void* maxima) {
  if (type == Type::kInt32)
    return row_maxima_of<Ints>(values, rows, columns, INT32_MIN,
                               static_cast<std::int32_t*>(maxima));
  row_maxima_of<Floats>(values, rows, columns, -__builtin_inff(), static_cast<float*>(maxima));
}

template <class Vector, class T>
void mark_not_below_of(const T* values, Index count, T floor, std::uint32_t* marks) {
  Unsigneds first_bits{};
  for (int i = 0; i < kLanes; ++i) first_bits[i] = 1U << i;
  for (Index at = 0; at < count; at += 32 * kRowBundle) {
    Ints words[kRowBundle] = {};
    FASTGEMM_UNROLL
    for (int w = 0; w < kRowBundle; ++w) {
      FASTGEMM_UNROLL
      for (int i = 0; i < 32; i += kLanes) {
        if (at + 32 * w + i >= count) break;
        words[w] |= ~(load<Vector>(values + at + 32 * w + i) < floor) & Ints(first_bits << i);
      }
    }
    store(marks + at / 32, fold_bundle(words, kAdd));
  }
}

inline void mark_not_below(Type type, const void* values, Index count, const void* floor,
                           std::uint32_t* marks) {
  if (type == Type::kInt32)
    return mark_not_below_of<Ints>(static_cast<const std::int32_t*>(values), count,
                                   load<std::int32_t>(floor), marks);
  mark_not_below_of<Floats>(static_cast<const float*>(values), count, load<float>(floor), marks);
}

}  // namespace
}  // namespace fastgemm
