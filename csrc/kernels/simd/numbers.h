// Loads the narrow numbers in which weights and scales are stored, as float32.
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

}  // namespace
}  // namespace fastgemm
