// Widens runs of 16-bit floats to float32.
#pragma once

#include "kernels/simd/numbers.h"

namespace fastgemm {
namespace {

template <Number N>
void widen_run(const Byte* source, Index count, Byte* target) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    prefetch_run<kVectorBytes>(source + i * 2);
    store(target + i * 4, load_widened<N>(source + i * 2));
  }
  if (i == count) return;
  const Bytes rest = load_first(source + i * 2, (count - i) * 2);
  store_first(target + i * 4, Bytes(load_widened<N>(reinterpret_cast<const Byte*>(&rest))),
              (count - i) * 4);
}

inline void widen_halves(Number from, const Byte* source, Index count, Byte* target) {
  (from == Number::kFloat16 ? widen_run<Number::kFloat16>
                            : widen_run<Number::kBfloat16>)(source, count, target);
}

}  // namespace
}  // namespace fastgemm
