// Widens the narrow numbers in which weights and scales are stored to float32.
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

// The kLanes numbers at `source`.
template <Number N>
FASTGEMM_INLINE Floats load_widened(const Byte* source) {
  if constexpr (N == Number::kInt8) return load_int8_lanes(source);
  if constexpr (N == Number::kFloat16) return load_float16_lanes(source);
  if constexpr (N == Number::kBfloat16) return Floats(load_uint16_lanes(source) << 16);
  return load<Floats>(source);
}

// Calls action(Constant<number>{}).
template <class Action>
FASTGEMM_INLINE void with_number(Number number, Action action) {
  switch (number) {
    case Number::kInt8: return action(Constant<Number::kInt8>{});
    case Number::kFloat16: return action(Constant<Number::kFloat16>{});
    case Number::kBfloat16: return action(Constant<Number::kBfloat16>{});
    case Number::kFloat32: return action(Constant<Number::kFloat32>{});
  }
}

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
