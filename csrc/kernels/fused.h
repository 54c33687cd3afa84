// The largest tile with an output stage applied straight to its registers. In a shallow product,
// storing the sums and loading them again would be a good part of the work.
#pragma once

#include "kernels/stages.h"
#include "kernels/tile.h"

namespace fastgemm {
namespace {

// Panels from `column` to `end`, each `count` columns wide, which fill V vectors.
template <class Loop, class Step, class Writer, int V = Loop::kVectors, bool Whole = false>
FASTGEMM_INLINE void finish_panels(const MultiplyJob& job, const StageJob& stage, Index column,
                                   Index end, Index count) {
  if constexpr (V > 1 && !Whole) {
    if (count <= (V - 1) * kLanes)
      return finish_panels<Loop, Step, Writer, V - 1>(job, stage, column, end, count);
  }
  constexpr int R = Loop::kRows, kColumns = Loop::kVectors * kLanes;
  for (; column < end; column += kColumns) {
    const Byte* panel = job.b.data + column / kColumns * job.b.panel_stride;
    Step steps[V];
    FASTGEMM_UNROLL
    for (int v = 0; v < V; ++v) steps[v].set(stage, column + v * kLanes);
    Byte* out = stage.out + column * Writer::kBytes;
    for (Index row = 0; row < job.rows; row += R) {
      prefetch_results<R, V * kLanes * Writer::kBytes>(job, out, stage.out_stride);
      const auto finish = [&](auto& sums) __attribute__((always_inline)) {
        // The parameters must wait in memory, because the sums need the registers.
        asm("" : "+m"(steps));
        Step loaded[V];
        FASTGEMM_UNROLL
        for (int v = 0; v < V; ++v) loaded[v] = steps[v];
        FASTGEMM_UNROLL
        for (int r = 0; r < R; ++r, out = opaque(out + stage.out_stride))
          finish_row<Writer, V>(stage, loaded, sums[r], row + r, out, count);
      };
      run_tile<Loop, R, V, true>(job, panel, row, column, ahead_of<R>(job, row), finish);
    }
  }
}

template <class Loop, class Step, class Writer>
__attribute__((noinline)) void finish_last_panel(const MultiplyJob& shared,
                                                 const StageJob& shared_stage, Index column) {
  const MultiplyJob job = shared;  // locals that the stores cannot alias
  const StageJob stage = shared_stage;
  finish_panels<Loop, Step, Writer>(job, stage, column, column + 1, job.columns - column);
}

template <class Loop>
struct FusedTiles {
  using Function = FusedMultiply;
  static constexpr bool kOnlyClampedBytes = false;

  template <class Step, class Writer>
  static __attribute__((aligned(kHotAlignment))) void run(const MultiplyJob& shared,
                                                          const StageJob& shared_stage) {
    MultiplyJob job = shared;  // locals that the stores cannot alias
    const StageJob stage = shared_stage;
    job.start.from_spare_lane = false;  // whole panels have none
    constexpr int kColumns = Loop::kVectors * kLanes;
    const Index whole = job.columns & -kColumns;
    finish_panels<Loop, Step, Writer, Loop::kVectors, true>(job, stage, 0, whole, kColumns);
    if (whole < job.columns) finish_last_panel<Loop, Step, Writer>(shared, shared_stage, whole);
  }
};

}  // namespace
}  // namespace fastgemm
