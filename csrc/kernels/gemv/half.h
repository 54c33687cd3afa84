// One row times a panel of 16-bit floats, which are widened in registers.
#pragma once

#include "kernels/elementwise/widen.h"

namespace fastgemm {
namespace {

template <int V>
void multiply_half_panel(Number from, const Byte* x, const Byte* panel, Index depth, float* sums) {
  // Several depths go into separate sums, or each multiply-add would wait for the last.
  constexpr int kDepths = 8 / V, kRowBytes = V * kLanes * 2;
  with_number(from, [&](auto number) FASTGEMM_INLINED {
    if constexpr (size_of(number.kValue) == 2) {
      Floats parts[kDepths][V] = {};
      const auto add = [&](Floats* part, Index k) FASTGEMM_INLINED {
        const auto value = splat<Floats>(load<float>(x + k * 4));
        FASTGEMM_UNROLL
        for (int v = 0; v < V; ++v) {
          const Byte* source = panel + k * kRowBytes + v * kLanes * 2;
          part[v] = multiply_add(part[v], value, load_widened<number.kValue>(source));
        }
      };
      Index k = 0;
      for (; k + kDepths <= depth; k += kDepths) {
        prefetch_run<kDepths * kRowBytes>(panel + k * kRowBytes);
        FASTGEMM_UNROLL
        for (int i = 0; i < kDepths; ++i) add(parts[i], k + i);
      }
      for (; k < depth; ++k) add(parts[0], k);
      FASTGEMM_UNROLL
      for (int v = 0; v < V; ++v) {
        auto sum = load<Floats>(sums + v * kLanes);
        FASTGEMM_UNROLL
        for (int i = 0; i < kDepths; ++i) sum += parts[i][v];
        store(sums + v * kLanes, sum);
      }
    }
  });
}

}  // namespace
}  // namespace fastgemm
