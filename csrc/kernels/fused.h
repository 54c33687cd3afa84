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
    for (Index row = 0, ahead = job.b.panel_stride; row < job.rows; row += R, ahead ^= 128) {
      run_tile<Loop, R, V, true>(
          job, panel, row, column, ahead, [&](auto& sums) __attribute__((always_inline)) {
            // The parameters must wait in memory, because the sums need the registers.
            asm("" : "+m"(steps));
            Step loaded[V];
            FASTGEMM_UNROLL
            for (int v = 0; v < V; ++v) loaded[v] = steps[v];
            FASTGEMM_UNROLL
            for (int r = 0; r < R; ++r, out = opaque(out + stage.out_stride))
              finish_row<Writer, V>(stage, loaded, sums[r], row + r, out, count);
          });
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

template <class Loop, class Step, class Writer>
__attribute__((aligned(kHotAlignment))) void multiply_and_finish(const MultiplyJob& shared,
                                                                 const StageJob& shared_stage) {
  const MultiplyJob job = shared;  // locals that the stores cannot alias
  const StageJob stage = shared_stage;
  constexpr int kColumns = Loop::kVectors * kLanes;
  const Index whole = job.columns & -kColumns;
  finish_panels<Loop, Step, Writer, Loop::kVectors, true>(job, stage, 0, whole, kColumns);
  if (whole < job.columns) finish_last_panel<Loop, Step, Writer>(shared, shared_stage, whole);
}

template <class Loop, class Step, bool Clamp>
FusedMultiply fuse_bytes(Type result) {
  if (result == Type::kUint8)
    return multiply_and_finish<Loop, Step, ByteWriter<std::uint8_t, Clamp, Step::kLeft>>;
  if (result == Type::kInt8)
    return multiply_and_finish<Loop, Step, ByteWriter<std::int8_t, Clamp, Step::kLeft>>;
  return nullptr;
}

template <class Loop, class Step>
FusedMultiply fuse_bytes(Type result, bool rare_step, bool clamp) {
  if (rare_step) return nullptr;
  return clamp ? fuse_bytes<Loop, Step, true>(result) : fuse_bytes<Loop, Step, false>(result);
}

template <class Loop>
FusedMultiply choose_fused(Scaling scaling, Type result, StageNeeds needs) {
  switch (scaling) {
    case Scaling::kSingle:
#if defined(FASTGEMM_HAS_ROUNDING_NARROW)
      return fuse_bytes<Loop, ShiftedSingleRounding>(result, needs.tiny, needs.clamp);
#else
      return fuse_bytes<Loop, SingleRounding<false>>(result, needs.shift_left, needs.clamp);
#endif
    case Scaling::kDouble:
      return needs.shift_left ? nullptr : fuse_bytes<Loop, DoubleRounding<false>, true>(result);
    case Scaling::kFloat: return fuse_bytes<Loop, FloatRounding<false>>(result, needs.offset, needs.clamp);
    case Scaling::kDequantize:
      if (result != Type::kFloat32 || needs.clamp) break;
      return multiply_and_finish<Loop, Dequantize, WordWriter<Floats, false>>;
    case Scaling::kNone: break;
  }
  return nullptr;
}

}  // namespace
}  // namespace fastgemm
