// Widens the narrow numbers in which weights and scales are stored to float32.
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

// The kLanes numbers at `source`.
template <Number N>
FASTGEMM_INLINE Floats load_widened(const Byte* source) {
  if constexpr (N == Number::kInt8) return to_floats(load_int8_lanes(source));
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

inline void widen_numbers(Number from, const Byte* source, Index count, Byte* target) {
  with_number(from, [&](auto number) FASTGEMM_INLINED {
    constexpr Number kFrom = number.kValue;
    Index i = 0;
    for (; i + kLanes <= count; i += kLanes) {
      prefetch_run<kVectorBytes>(source + i * size_of(kFrom));
      store(target + i * 4, load_widened<kFrom>(source + i * size_of(kFrom)));
    }
    if (i == count) return;
    const Bytes rest = load_first(source + i * size_of(kFrom), (count - i) * size_of(kFrom));
    store_first(target + i * 4, Bytes(load_widened<kFrom>(reinterpret_cast<const Byte*>(&rest))),
                (count - i) * 4);
  });
}

}  // namespace
}  // namespace fastgemm
