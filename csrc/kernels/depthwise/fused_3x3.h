// 8-bit 3x3 depthwise convolution in one pass. Each column of three pixels is loaded once, serves
// up to three outputs, and the sums go through the output stage without a store in between.
#pragma once

#include "kernels/depthwise/any_filter.h"
#include "kernels/output/stage.h"

namespace fastgemm {
namespace {

// One vector of bytes, from `channel` on, whose `count` channels fill V vectors of sums.
template <class Dot, class Requantizer, class Writer, int Stride, int V = 4>
FASTGEMM_INLINE void finish_channels(const LineJob& job, const StageJob& stage, Index channel,
                                     Index count) {
  if constexpr (V > 1 && kLanes > 4) {
    if (count <= (V - 1) * kLanes)
      return finish_channels<Dot, Requantizer, Writer, Stride, V - 1>(job, stage, channel, count);
  }
  constexpr bool kInterleaves = Dot::kDepth == 4;
  struct Column {
    Bytes v[4];
  };
  const Byte* const rows[] = {job.lines[0] + channel, job.lines[1] + channel,
                              job.lines[2] + channel};
  const Index row_bytes = job.width * job.pitch;
  Index at = job.first_x * job.pitch;
  const auto next_column = [&]() FASTGEMM_INLINED {
    Column column;
    if (__builtin_expect(static_cast<std::size_t>(at) < static_cast<std::size_t>(row_bytes), 1)) {
      FASTGEMM_UNROLL
      for (int r = 0; r < 3; ++r) column.v[r] = load(rows[r] + at) ^ job.flip;
    } else {
      column.v[0] = column.v[1] = column.v[2] = splat<Bytes>(job.fill);
    }
    column.v[3] = column.v[2];  // meets a weight of zero
    if constexpr (kInterleaves) interleave<4>(column.v);
    at += job.pitch;
    return column;
  };
  Bytes weights[12];  // [tap][vector] if the rows are interleaved, and otherwise [row][tap]
  FASTGEMM_UNROLL
  for (int i = 0; i < (kInterleaves ? 3 * V : 9); ++i) {
    weights[i] =
        load(job.weights + (kInterleaves ? (i / V * job.channels + channel + i % V * kLanes) * 4
                                         : i * job.channels + channel));
  }
  struct {
    Ints start[V];
    Requantizer requantizers[V];
  } parameters;
  FASTGEMM_UNROLL
  for (int v = 0; v < V; ++v) {
    const Index first = channel + v * kLanes;
    parameters.start[v] = load<Ints>(job.start + first);
    parameters.requantizers[v].set(stage, first);
  }
  Column taps[3];
  if constexpr (Stride == 1) taps[1] = next_column();
  taps[2] = next_column();
  Byte* out = stage.out + channel;
  for (Index left = job.pixels; left != 0; --left, out += stage.out_stride) {
    taps[0] = taps[Stride];
    taps[1] = Stride == 1 ? taps[2] : next_column();
    taps[2] = next_column();
    // This keeps the parameters in memory, because the weights and the columns need the registers.
    asm("" : "+m"(parameters));
    Ints sums[V];
    FASTGEMM_UNROLL
    for (int v = 0; v < V; ++v) {
      sums[v] = parameters.start[v];
      FASTGEMM_UNROLL
      for (int tap = 0; kInterleaves && tap < 3; ++tap)
        Dot::add(sums + v, taps[tap].v[v], weights[tap * V + v]);
    }
    if constexpr (!kInterleaves) {
      Bytes inputs[9];
      FASTGEMM_UNROLL
      for (int i = 0; i < 9; ++i) inputs[i] = taps[i % 3].v[i / 3];
      add_taps<Dot, 9>(sums, inputs, weights);
    }
    finish_row<Writer, V>(stage, parameters.requantizers, sums, 0, out, count);
  }
}

template <class Dot, class Requantizer, class Writer, int Stride>
__attribute__((noinline)) void finish_line(const LineJob& shared, const StageJob& shared_stage) {
  const LineJob job = shared;
  const StageJob stage = shared_stage;
  Index channel = 0;
  for (; channel + kVectorBytes <= job.channels; channel += kVectorBytes)
    finish_channels<Dot, Requantizer, Writer, Stride>(job, stage, channel, kVectorBytes);
  if (channel < job.channels)
    finish_channels<Dot, Requantizer, Writer, Stride>(job, stage, channel, job.channels - channel);
}

template <class Dot>
struct Fused3x3 {
  using Function = FusedDepthwise;
  static constexpr bool kEveryForm = false;

  template <class Requantizer, class Writer>
  static void run(const LineJob& job, const StageJob& stage) {
    if (job.stride == 1) return finish_line<Dot, Requantizer, Writer, 1>(job, stage);
    finish_line<Dot, Requantizer, Writer, 2>(job, stage);
  }
};

}  // namespace
}  // namespace fastgemm
