// The usual 8-bit depthwise convolution in one pass: each column of three pixels is interleaved in
// registers, serves up to three outputs, and goes through the output stage without a store between.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"
#include "kernels/stages.h"

namespace fastgemm {
namespace {

// One vector of bytes, from `channel` on, whose `count` channels fill V vectors of sums.
template <class Dot, class Step, class Writer, int Stride, int V = 4>
FASTGEMM_INLINE void finish_channels(const DepthwiseJob& job, const StageJob& stage, Index channel,
                                     Index count) {
  if constexpr (V > 1 && kVectorBytes > 16) {
    if (count <= (V - 1) * kLanes)
      return finish_channels<Dot, Step, Writer, Stride, V - 1>(job, stage, channel, count);
  }
  struct Column {
    Bytes v[4];
  };
  const Byte* const rows[] = {job.lines[0] + channel, job.lines[1] + channel,
                              job.lines[2] + channel};
  const Index row_bytes = job.width * job.pitch;
  Index at = job.first_x * job.pitch;
  const auto next_column = [&]() __attribute__((always_inline)) {
    Column column;
    if (__builtin_expect(static_cast<std::size_t>(at) < static_cast<std::size_t>(row_bytes), 1)) {
      FASTGEMM_UNROLL
      for (int g = 0; g < 3; ++g) column.v[g] = load(rows[g] + at) ^ job.flip;
    } else {
      column.v[0] = column.v[1] = column.v[2] = splat<Bytes>(job.fill);
    }
    column.v[3] = column.v[2];  // meets a weight of zero
    interleave<4>(column.v);
    at += job.pitch;
    return column;
  };
  Bytes weights[3][V];
  struct {
    Ints start[V];
    Step steps[V];
  } waiting;
  FASTGEMM_UNROLL
  for (int v = 0; v < V; ++v) {
    const Index first = channel + v * kLanes;
    FASTGEMM_UNROLL
    for (int tap = 0; tap < 3; ++tap)
      weights[tap][v] = load(job.weights + (tap * job.channels + first) * 4);
    waiting.start[v] = load<Ints>(static_cast<const std::int32_t*>(job.start) + first);
    waiting.steps[v].set(stage, first);
  }
  Column taps[3];
  if constexpr (Stride == 1) taps[1] = next_column();
  taps[2] = next_column();
  Byte* out = stage.out + channel;
  for (Index left = job.pixels; left != 0; --left, out += stage.out_stride) {
    taps[0] = taps[Stride];
    taps[1] = Stride == 1 ? taps[2] : next_column();
    taps[2] = next_column();
    // These must wait in memory, because the weights and the columns need the registers.
    asm("" : "+m"(waiting));
    Ints sums[V];
    FASTGEMM_UNROLL
    for (int v = 0; v < V; ++v) {
      sums[v] = waiting.start[v];
      FASTGEMM_UNROLL
      for (int tap = 0; tap < 3; ++tap) Dot::add(sums + v, taps[tap].v[v], weights[tap][v]);
    }
    finish_row<Writer, V>(stage, waiting.steps, sums, 0, out, count);
  }
}

template <class Dot, class Step, class Writer, int Stride>
__attribute__((noinline)) void finish_line(const DepthwiseJob& shared,
                                           const StageJob& shared_stage) {
  const DepthwiseJob job = shared;  // locals that the stores cannot alias
  const StageJob stage = shared_stage;
  Index channel = 0;
  for (; channel + kVectorBytes <= job.channels; channel += kVectorBytes)
    finish_channels<Dot, Step, Writer, Stride>(job, stage, channel, kVectorBytes);
  if (channel < job.channels)
    finish_channels<Dot, Step, Writer, Stride>(job, stage, channel, job.channels - channel);
}

template <class Dot>
struct Depthwise3x3 {
  using Function = FusedDepthwise;
  // To keep the binary small.
  static constexpr bool kOnlyClampedBytes = true;

  template <class Step, class Writer>
  static void run(const DepthwiseJob& job, const StageJob& stage) {
    if (job.stride == 1) return finish_line<Dot, Step, Writer, 1>(job, stage);
    finish_line<Dot, Step, Writer, 2>(job, stage);
  }
};

}  // namespace
}  // namespace fastgemm
