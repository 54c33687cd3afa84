// float32 3x3 depthwise convolution, which is bound by its loads. So it makes up to two lines of
// the output at once, and loads each column of pixels once for all the outputs that it serves.
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

template <int Stride, int Lines>
struct F32Depthwise3x3 {
  static constexpr int kRows = (Lines - 1) * Stride + 3;

  // One vector of channels, or `bytes` of a Tail, for `pixels` outputs from `first` on.
  template <bool Tail>
  static FASTGEMM_INLINE void run_channels(const LineJob& job, Index next_line, Index first,
                                           Index pixels, Index channel, Index bytes) {
    const Index pitch = job.pitch, row_bytes = job.width * pitch;
    const Byte* rows[kRows];
    FASTGEMM_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = job.lines[r] + channel * 4;
    Floats weights[9];
    const Byte* weight = job.weights + channel * 4;
    FASTGEMM_UNROLL
    for (int i = 0; i < 9; ++i, weight = opaque(weight + job.channels * 4))
      weights[i] = load<Floats>(weight);
    const auto start = load<Floats>(job.start + channel);

    Floats column[kRows];
    Index at = (job.first_x + first * Stride) * pitch;
    const auto next_column = [&]() FASTGEMM_INLINED {
      if (__builtin_expect(static_cast<std::size_t>(at) < static_cast<std::size_t>(row_bytes), 1)) {
        FASTGEMM_UNROLL
        for (int r = 0; r < kRows; ++r) column[r] = Floats(loaded_once(load(rows[r] + at)));
      } else {
        FASTGEMM_UNROLL
        for (int r = 0; r < kRows; ++r) column[r] = Floats{};
      }
      at += pitch;
    };
    // sums[tap] belong to the output for which the next column will be that tap.
    Floats sums[4][Lines];
    const auto add = [&](int tap) FASTGEMM_INLINED {
      FASTGEMM_UNROLL
      for (int line = 0; line < Lines; ++line) {
        Floats sum = tap == 0 ? start : sums[tap][line];
        FASTGEMM_UNROLL
        for (int r = 0; r < 3; ++r)
          sum = multiply_add(sum, column[line * Stride + r], weights[3 * r + tap]);
        sums[tap + 1][line] = sum;
      }
    };
    next_column();
    add(0);
    if constexpr (Stride == 1) {
      next_column();
      add(1);
      add(0);
    }
    Byte* target = job.sums + first * job.sums_stride + channel * 4;
    for (; pixels != 0; --pixels, target += job.sums_stride) {
      if constexpr (Stride == 2) {
        next_column();
        add(1);
      }
      next_column();
      add(2);
      if constexpr (Stride == 1) add(1);
      add(0);
      FASTGEMM_UNROLL
      for (int line = 0; line < Lines; ++line) {
        if constexpr (Tail)
          store_first(target + line * next_line, Bytes(sums[3][line]), bytes);
        else
          store(target + line * next_line, sums[3][line]);
      }
    }
  }

  static __attribute__((noinline)) void run(const LineJob& shared, Index next_line) {
    const LineJob job = shared;
    if (job.channels < kLanes)
      return run_channels<true>(job, next_line, 0, job.pixels, 0, job.channels * 4);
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
      for (Index channel = 0; channel < job.channels; channel += channel == 0 ? second : kLanes)
        run_channels<false>(job, next_line, first, pixels, at_most(channel, job.channels - kLanes),
                            0);
    }
  }
};

inline void f32_3x3(const LineJob& job, Index next_line) {
  if (job.line_count == 3)
    return job.stride == 1 ? F32Depthwise3x3<1, 1>::run(job, next_line)
                           : F32Depthwise3x3<2, 1>::run(job, next_line);
  job.stride == 1 ? F32Depthwise3x3<1, 2>::run(job, next_line)
                  : F32Depthwise3x3<2, 2>::run(job, next_line);
}

}  // namespace
}  // namespace fastgemm
