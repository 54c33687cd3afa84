// The largest tile with an output stage applied straight to its registers. In a shallow product,
// storing the sums and loading them again would be a good part of the work.
#pragma once

#include "kernels/stages.h"
#include "kernels/tile.h"

namespace fastgemm {
namespace {

template <class Loop, class Step, class Writer>
void multiply_and_finish(const MultiplyJob& shared, const StageJob& shared_stage) {
  const MultiplyJob job = shared;  // locals that the stores cannot alias
  const StageJob stage = shared_stage;
  constexpr int R = Loop::kRows, V = Loop::kVectors;
  const Byte* panel = job.b.data;
  for (Index column = 0; column < job.columns; column += V * kLanes, panel += job.b.panel_stride) {
    Step steps[V];
    FASTGEMM_UNROLL
    for (int v = 0; v < V; ++v) steps[v].set(stage, column + v * kLanes);
    Byte* out = stage.out + column * Writer::kBytes;
    for (Index row = 0, ahead = job.b.panel_stride; row < job.rows; row += R, ahead ^= 128) {
      run_tile<Loop, R, V>(job, panel, row, column, ahead, [&](auto& sums) __attribute__((always_inline)) {
        // The parameters must wait in memory, because the sums need the registers.
        asm("" : "+m"(steps));
        Step loaded[V];
        FASTGEMM_UNROLL
        for (int v = 0; v < V; ++v) loaded[v] = steps[v];
        FASTGEMM_UNROLL
        for (int r = 0; r < R; ++r, out += stage.out_stride) finish_row<Writer, V>(stage, loaded, sums[r], row + r, out, V * kLanes);
      });
    }
  }
}

template <class Loop, class Step, bool Clamp>
FusedMultiply fuse_bytes(Type result) {
  if (result == Type::kUint8) return multiply_and_finish<Loop, Step, ByteWriter<std::uint8_t, Clamp, !Step::kAddsZeroPoint>>;
  if (result == Type::kInt8) return multiply_and_finish<Loop, Step, ByteWriter<std::int8_t, Clamp, !Step::kAddsZeroPoint>>;
  return nullptr;
}

template <class Loop, template <bool> class Step>
FusedMultiply fuse_bytes(Type result, bool rare_step, bool clamp) {
  if (rare_step) return nullptr;
  return clamp ? fuse_bytes<Loop, Step<false>, true>(result) : fuse_bytes<Loop, Step<false>, false>(result);
}

template <class Loop>
FusedMultiply choose_fused(Scaling scaling, Type result, StageNeeds needs) {
  switch (scaling) {
    case Scaling::kSingle: return fuse_bytes<Loop, SingleRounding>(result, needs.shift_left, needs.clamp);
    case Scaling::kDouble: return fuse_bytes<Loop, DoubleRounding>(result, needs.shift_left, needs.clamp);
    case Scaling::kFloat: return fuse_bytes<Loop, FloatRounding>(result, needs.offset, needs.clamp);
    case Scaling::kDequantize:
      if (result != Type::kFloat32 || needs.clamp) break;
      return multiply_and_finish<Loop, Dequantize, WordWriter<Floats, false>>;
    case Scaling::kNone: break;
  }
  return nullptr;
}

}  // namespace
}  // namespace fastgemm
