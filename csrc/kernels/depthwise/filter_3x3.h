// 3x3 depthwise convolution. Each column of pixels is loaded once, and added to the sums of all the
// outputs that it serves. 8-bit sums go through the output stage while they are in registers.
// float32 is bound by its loads, and so makes up to two lines of the output at once.
#pragma once

#include "kernels/depthwise/any_filter.h"
#include "kernels/output/stage.h"

namespace fastgemm {
namespace {

// Takes one vector of channels, which fills V vectors of sums, along `pixels` outputs from `first`
// on. Calls finish(sums) for each, with the sums as [line][vector].
template <class Dot, int Stride, int Lines, int V, class Finish>
FASTGEMM_INLINE void walk_3x3(const LineJob& job, Index channel, Index first, Index pixels,
                              Finish finish) {
  using Sum = typename Dot::Sum;
  constexpr bool kInterleaves = Dot::kDepth == 4;
  constexpr int kRows = (Lines - 1) * Stride + 3, kUnit = Dot::kDepth * Dot::kElement;
  const Byte* rows[kRows];
  FASTGEMM_UNROLL
  for (int r = 0; r < kRows; ++r) rows[r] = job.lines[r] + channel * Dot::kElement;
  // For each tap, a weight for each vector if the rows are interleaved, and otherwise for each row.
  Bytes weights[3][4];
  const Byte* weight = job.weights + channel * kUnit;
  FASTGEMM_UNROLL
  for (int i = 0; i < (kInterleaves ? 3 : 9); ++i, weight = opaque(weight + job.channels * kUnit)) {
    FASTGEMM_UNROLL
    for (int v = 0; v < (kInterleaves ? V : 1); ++v)
      weights[i % 3][i / 3 + v] = load(weight + v * kVectorBytes);
  }
  const auto start = load<Sum>(job.start + channel);

  Bytes column[at_least(kRows, 4)];
  const Index pitch = job.pitch, row_bytes = job.width * pitch;
  Index at = (job.first_x + first * Stride) * pitch;
  const auto next_column = [&]() FASTGEMM_INLINED {
    if (__builtin_expect(static_cast<std::size_t>(at) < static_cast<std::size_t>(row_bytes), 1)) {
      FASTGEMM_UNROLL
      for (int r = 0; r < kRows; ++r)
        column[r] =
            Dot::kElement == 1 ? load(rows[r] + at) ^ job.flip : loaded_once(load(rows[r] + at));
    } else {
      FASTGEMM_UNROLL
      for (int r = 0; r < kRows; ++r)
        column[r] = splat<Bytes>(Dot::kElement == 1 ? job.fill : Byte{0});
    }
    if constexpr (kInterleaves) {
      column[3] = column[2];  // meets a weight of zero
      interleave<4>(column);
    }
    at += pitch;
  };
  // sums[tap] belong to the output for which the next column will be that tap.
  Sum sums[4][Lines][V];
  const auto add = [&](int tap) FASTGEMM_INLINED {
    FASTGEMM_UNROLL
    for (int i = 0; i < Lines * V; ++i) {
      const int line = i / V, v = i % V;
      sums[tap + 1][line][v] = tap > 0  ? sums[tap][line][v]
                               : V == 1 ? start
                                        : load<Sum>(job.start + channel + v * kLanes);
      if constexpr (kInterleaves)
        Dot::add(&sums[tap + 1][line][v], column[v], weights[tap][v]);
      else if (v == V - 1)
        add_taps<Dot, 3>(sums[tap + 1][line], column + line * Stride, weights[tap]);
    }
  };
  next_column();
  add(0);
  if constexpr (Stride == 1) {
    next_column();
    add(1);
    add(0);
  }
  for (; pixels != 0; --pixels) {
    if constexpr (Stride == 2) {
      next_column();
      add(1);
    }
    next_column();
    add(2);
    // A dot product overwrites its sum, so finishing first frees a register and spares a move.
    if constexpr (Dot::kIsDotProduct) finish(sums[3]);
    if constexpr (Stride == 1) add(1);
    add(0);
    if constexpr (!Dot::kIsDotProduct) finish(sums[3]);
  }
}

// The hardware's prefetcher cannot follow a walk down one vector of each pixel. So each such walk
// prefetches its share of the same `pixels` for the next job, in the order of their addresses.
template <int Stride, int Lines>
FASTGEMM_INLINE void prefetch_below(const LineJob& job, Index first, Index pixels, Index offset,
                                    const Byte* out) {
  if (!kTraits.prefetches || job.input_ahead == 0) return;
  constexpr int kFresh = Lines * Stride, kOld = (Lines - 1) * Stride + 3 - kFresh;
  const Index input = (job.first_x + first * Stride) * job.pitch + kFresh * job.input_ahead;
  for (Index at = offset * pixels, end = at + pixels * kVectorBytes; at < end; at += 64) {
    FASTGEMM_UNROLL
    for (int i = 0; i < kFresh * Stride; ++i)
      __builtin_prefetch(job.lines[kOld + i / Stride] + input + at * Stride + i % Stride * 64, 0,
                         2);
    FASTGEMM_UNROLL
    for (int line = 0; line < Lines; ++line)
      __builtin_prefetch(out + at + (Lines + line) * job.output_ahead, 1, 2);
  }
}

template <int Stride, int Lines>
__attribute__((noinline)) void f32_lines(const LineJob& shared, Index next_line) {
  const LineJob job = shared;
  const auto walk = [&](Index channel, Index first, Index pixels, auto write) FASTGEMM_INLINED {
    Byte* target = job.sums + first * job.sums_stride + channel * 4;
    walk_3x3<F32Dot, Stride, Lines, 1>(job, channel, first, pixels,
                                       [&](auto& sums) FASTGEMM_INLINED {
                                         FASTGEMM_UNROLL
                                         for (int line = 0; line < Lines; ++line)
                                           write(target + line * next_line, Bytes(sums[line][0]));
                                         target += job.sums_stride;
                                       });
  };
  if (job.channels < kLanes)
    return walk(0, 0, job.pixels, [&](Byte* to, Bytes x) { store_first(to, x, job.channels * 4); });
  // A run of pixels must come back for its next channels while its lines are in cache. Pixels a
  // multiple of 1024 bytes apart share a few sets of it, so they take short runs of aligned
  // vectors.
  const bool collides = kTraits.aligns_loads && job.pitch * Stride % 1024 == 0;
  const Index run = collides ? 4 / Stride : 16;
  const Index past = (reinterpret_cast<Index>(job.lines[1]) & (kVectorBytes - 1)) / 4;
  const Index second = collides && job.pitch % 1024 == 0 ? kLanes - past : kLanes;
  for (Index first = 0, pixels = 0; first < job.pixels; first += pixels) {
    pixels = job.pixels - first < run * 3 / 2 ? job.pixels - first : run;
    // The second and the last vector may overlap the one before.
    for (Index channel = 0; channel < job.channels; channel += channel == 0 ? second : kLanes) {
      prefetch_below<Stride, Lines>(job, first, pixels, channel * 4,
                                    job.sums + first * job.sums_stride);
      walk(at_most(channel, job.channels - kLanes), first, pixels, store<Bytes>);
    }
  }
}

inline void f32_3x3(const LineJob& job, Index next_line) {
  if (job.line_count == 3)
    return (job.stride == 1 ? f32_lines<1, 1> : f32_lines<2, 1>)(job, next_line);
  (job.stride == 1 ? f32_lines<1, 2> : f32_lines<2, 2>)(job, next_line);
}

template <class Dot>
struct Fused3x3 {
  using Function = FusedDepthwise;
  static constexpr bool kEveryForm = false;

  // One vector of bytes, from `channel` on, whose `count` channels fill V vectors of sums.
  template <class Requantizer, class Writer, int Stride, int V = 4>
  static FASTGEMM_INLINE void run_vector(const LineJob& job, const StageJob& stage, Index channel,
                                         Index count) {
    if constexpr (V > 1 && kLanes > 4) {
      if (count <= (V - 1) * kLanes)
        return run_vector<Requantizer, Writer, Stride, V - 1>(job, stage, channel, count);
    }
    Requantizer requantizers[V];
    FASTGEMM_UNROLL
    for (int v = 0; v < V; ++v) requantizers[v].set(stage, channel + v * kLanes);
    Byte* out = stage.out + channel;
    walk_3x3<Dot, Stride, 1, V>(job, channel, 0, job.pixels, [&](auto& sums) FASTGEMM_INLINED {
      // This keeps the parameters in memory, because the weights and the sums need the registers.
      asm("" : "+m"(requantizers));
      finish_row<Writer, V>(stage, requantizers, sums[0], 0, out, count);
      out += stage.out_stride;
    });
  }

  template <class Requantizer, class Writer, int Stride = 1>
  static __attribute__((noinline)) void run(const LineJob& shared, const StageJob& shared_stage) {
    if constexpr (Stride == 1) {
      if (shared.stride == 2) return run<Requantizer, Writer, 2>(shared, shared_stage);
    }
    const LineJob job = shared;
    const StageJob stage = shared_stage;
    Index channel = 0;
    for (; channel + kVectorBytes <= job.channels; channel += kVectorBytes) {
      if (kTraits.outruns_memory) prefetch_below<Stride, 1>(job, 0, job.pixels, channel, stage.out);
      run_vector<Requantizer, Writer, Stride>(job, stage, channel, kVectorBytes);
    }
    if (channel < job.channels)
      run_vector<Requantizer, Writer, Stride>(job, stage, channel, job.channels - channel);
  }
};

}  // namespace
}  // namespace fastgemm
