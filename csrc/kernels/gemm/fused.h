// The largest tile with an output stage applied straight to its registers. In a shallow product,
// storing the sums and loading them again would be a good part of the work.
#pragma once

#include "kernels/gemm/tile.h"
#include "kernels/output/stage.h"

namespace fastgemm {
namespace {

// Panels from `column` to `end`, each `count` columns wide, which fill V vectors.
template <class Loop, class Requantizer, class Writer, int V = Loop::kVectors, bool Whole = false>
FASTGEMM_INLINE void finish_panels(const MultiplyJob& job, const StageJob& stage, Index column,
                                   Index end, Index count) {
  if constexpr (V > 1 && !Whole) {
    if (count <= (V - 1) * kLanes)
      return finish_panels<Loop, Requantizer, Writer, V - 1>(job, stage, column, end, count);
  }
  constexpr int R = Loop::kRows, kColumns = Loop::kVectors * kLanes;
  for (; column < end; column += kColumns) {
    const Byte* panel = job.b.data + column / kColumns * job.b.panel_stride;
    Requantizer requantizers[V];
    FASTGEMM_UNROLL
    for (int v = 0; v < V; ++v) requantizers[v].set(stage, column + v * kLanes);
    Byte* out = stage.out + column * Writer::kBytes;
    for (Index row = 0; row < job.rows; row += R) {
      const auto finish = [&](auto& sums) FASTGEMM_INLINED {
        // This keeps the parameters in memory during the loop, because the sums need the registers.
        asm("" : "+m"(requantizers));
        Requantizer loaded[V];
        FASTGEMM_UNROLL
        for (int v = 0; v < V; ++v) loaded[v] = requantizers[v];
        FASTGEMM_UNROLL
        for (int r = 0; r < R; ++r, out = opaque(out + stage.out_stride))
          finish_row<Writer, V>(stage, loaded, sums[r], row + r, out, count);
      };
      run_tile<Loop, R, V, true>(job, panel, row, column, finish);
    }
  }
}

template <class Loop, class Requantizer, class Writer>
__attribute__((noinline)) void finish_last_panel(const MultiplyJob& shared,
                                                 const StageJob& shared_stage, Index column) {
  const MultiplyJob job = shared;
  const StageJob stage = shared_stage;
  finish_panels<Loop, Requantizer, Writer>(job, stage, column, column + 1, job.columns - column);
}

template <class Loop>
struct FusedTiles {
  using Function = FusedMultiply;
  static constexpr bool kEveryForm = true;

  template <class Requantizer, class Writer>
  static void run(const MultiplyJob& shared, const StageJob& shared_stage) {
    const MultiplyJob job = shared;
    const StageJob stage = shared_stage;
    constexpr int kColumns = Loop::kVectors * kLanes;
    const Index whole = job.columns & -kColumns;
    finish_panels<Loop, Requantizer, Writer, Loop::kVectors, true>(job, stage, 0, whole, kColumns);
    if (whole < job.columns)
      finish_last_panel<Loop, Requantizer, Writer>(shared, shared_stage, whole);
  }
};

}  // namespace
}  // namespace fastgemm
