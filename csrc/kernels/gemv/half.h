// A few rows times a panel of 16-bit floats, which are widened in registers.
#pragma once

#include "kernels/simd/numbers.h"

namespace fastgemm {
namespace {

template <Number N, int R, int V>
void multiply_half_rows(const HalfJob& shared) {
  const HalfJob job = shared;
  // Several depths go into separate sums, or each multiply-add would wait for the last.
  constexpr int kDepths = ceil_div(8, R * V), kRowBytes = V * kLanes * 2;
  Floats parts[kDepths][R][V] = {};
  const auto add = [&](Floats(&sums)[R][V], Index k) FASTGEMM_INLINED {
    Floats w[V];
    FASTGEMM_UNROLL
    for (int v = 0; v < V; ++v) w[v] = load_widened<N>(job.panel + k * kRowBytes + v * kLanes * 2);
    FASTGEMM_EACH_SUM (r, v)
      sums[r][v] = multiply_add(sums[r][v],
                                splat<Floats>(load<float>(job.x + r * job.x_stride + k * 4)), w[v]);
  };
  Index k = 0;
  for (; k + kDepths <= job.depth; k += kDepths) {
    prefetch_run<kDepths * kRowBytes>(job.panel + k * kRowBytes);
    FASTGEMM_UNROLL
    for (int i = 0; i < kDepths; ++i) add(parts[i], k + i);
  }
  for (; k < job.depth; ++k) add(parts[0], k);
  FASTGEMM_EACH_SUM (r, v) {
    Byte* target = job.sums + r * job.sums_stride + v * kVectorBytes;
    auto sum = load<Floats>(target);
    FASTGEMM_UNROLL
    for (int i = 0; i < kDepths; ++i) sum += parts[i][r][v];
    store(target, sum);
  }
}

template <int V>
void multiply_half_panel(const HalfJob& job) {
  for_each_constant<kMaxHalfRows>([&](auto index) FASTGEMM_INLINED {
    constexpr int kRows = decltype(index)::kValue + 1;
    if (job.rows != kRows) return;
    (job.number == Number::kFloat16 ? multiply_half_rows<Number::kFloat16, kRows, V>
                                    : multiply_half_rows<Number::kBfloat16, kRows, V>)(job);
  });
}

}  // namespace
}  // namespace fastgemm
