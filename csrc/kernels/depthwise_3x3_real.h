// The usual float32 depthwise convolution, which waits on loads. So it makes two lines of the
// output at once, and loads each column of pixels once for all the outputs that it serves.
#pragma once

#include "kernels/depthwise.h"

namespace fastgemm {
namespace {

template <int Stride, int Lines>
struct RealDepthwise3x3 {
  static constexpr int kRows = (Lines - 1) * Stride + 3;

  // One vector of channels, or `bytes` of a Tail, for `pixels` outputs from `first` on.
  template <bool Tail>
  static FASTGEMM_INLINE void run_channels(const DepthwiseJob& job, Index first, Index pixels,
                                           Index channel, Index bytes) {
    const Index pitch = job.pitch, row_bytes = job.width * pitch;
    const Byte* rows[kRows];
    FASTGEMM_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = job.lines[r] + channel * 4;
    Floats weights[9];
    const Byte* weight = job.weights + channel * 4;
    FASTGEMM_UNROLL
    for (int i = 0; i < 9; ++i, weight = opaque(weight + job.channels * 4))
      weights[i] = load<Floats>(weight);
    const auto start = load<Floats>(static_cast<const float*>(job.start) + channel);

    Floats column[kRows];
    Index at = (job.first_x + first * Stride) * pitch;
    const auto next_column = [&]() __attribute__((always_inline)) {
      if (__builtin_expect(static_cast<std::size_t>(at) < static_cast<std::size_t>(row_bytes), 1)) {
        FASTGEMM_UNROLL
        for (int r = 0; r < kRows; ++r) {
          Bytes x = Tail ? load_first(rows[r] + at, bytes) : load(rows[r] + at);
          if (kVectorBytes > 16) keep_in_register(x);  // or GCC loads it once for each use
          column[r] = Floats(x);
        }
      } else {
        FASTGEMM_UNROLL
        for (int r = 0; r < kRows; ++r) column[r] = Floats{};
      }
      at += pitch;
    };
    // sums[tap] have met the columns before that tap.
    Floats sums[4][Lines];
    const auto add = [&](int tap) __attribute__((always_inline)) {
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
          store_first(target + line * job.next_line, Bytes(sums[3][line]), bytes);
        else
          store(target + line * job.next_line, sums[3][line]);
      }
    }
  }

  // Memory cannot follow a walk down one vector of each pixel. So each such walk fetches its share
  // of the next run, in order: `count` vectors from `at` bytes into the outputs from `first` on.
  static FASTGEMM_INLINE void prefetch(const DepthwiseJob& job, Index first, Index at,
                                       Index count) {
    const Index input = (job.first_x + first * Stride + 1) * job.pitch,
                output = first * job.sums_stride;
    for (const Index end = at + count * kVectorBytes; at < end; at += 64) {
      FASTGEMM_UNROLL
      for (int i = 0; i < kRows * Stride; ++i)
        __builtin_prefetch(job.lines[i / Stride] + input + at * Stride + i % Stride * 64, 0, 2);
      FASTGEMM_UNROLL
      for (int line = 0; line < Lines; ++line)
        __builtin_prefetch(job.sums + output + at + line * job.next_line, 1, 2);
    }
  }

  static __attribute__((noinline)) void run(const DepthwiseJob& shared) {
    const DepthwiseJob job = shared;  // a local that the stores cannot alias
    // A run must come back for the next channels while its lines are in cache. Pixels a multiple of
    // 1024 bytes apart share a few sets of it, so they take short runs of aligned vectors.
    const bool collides = job.pitch * Stride % 1024 == 0;
    const Index run = collides ? 4 / Stride : 16;
    const Index past = (reinterpret_cast<Index>(job.lines[1]) & (kVectorBytes - 1)) / 4;
    const Index second = job.pitch % 1024 == 0 ? kLanes - past : kLanes;
    for (Index first = 0, pixels = 0; first < job.pixels; first += pixels) {
      pixels = job.pixels - first < run * 3 / 2 ? job.pixels - first : run;
      for_each_channel_vector<kLanes>(
          job.channels, second,
          [&](auto tail, Index channel, Index count) __attribute__((always_inline)) {
            if (job.home == Home::kMemory) prefetch(job, first + pixels, channel * 4 * run, run);
            run_channels<tail.kValue>(job, first, pixels, channel, count * 4);
          });
    }
  }
};

inline void real_depthwise_3x3(const DepthwiseJob& job) {
  if (job.line_count == 3)
    return job.stride == 1 ? RealDepthwise3x3<1, 1>::run(job) : RealDepthwise3x3<2, 1>::run(job);
  job.stride == 1 ? RealDepthwise3x3<1, 2>::run(job) : RealDepthwise3x3<2, 2>::run(job);
}

}  // namespace
}  // namespace fastgemm
