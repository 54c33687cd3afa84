// Convolution in groups with too few outputs to fill a tile. One vector holds the outputs of
// one or more groups, and a permutation hands each lane the inputs of its own.
#pragma once

#include "kernels/dot.h"

namespace fastgemm {
namespace {

// Taps is 1 for any filter, or else promises that many adjacent taps and a stride of 1, so that
// the pixels share their loads.
template <class Dot, int Taps>
struct Grouped {
  using Sum = typename Dot::Sum;
  // Enough independent sums to hide the latency of each, if the registers allow.
  static constexpr int kPixels = kRegisters / 4;

  static Index stride_of(const DepthwiseJob& job) { return Taps > 1 ? 1 : job.stride; }

  template <int Count>
  static FASTGEMM_INLINE void load_inputs(const DepthwiseJob& job, const Byte* row, Index x,
                                          Bytes (&inputs)[Count]) {
    const Index stride = stride_of(job);
    const auto load_each = [&](bool checks) __attribute__((always_inline)) {
      const Byte* pixel = row + x * job.pitch;
      FASTGEMM_UNROLL
      for (int i = 0; i < Count; ++i, x += stride, pixel = opaque(pixel + stride * job.pitch)) {
        const bool outside =
            checks && static_cast<std::size_t>(x) >= static_cast<std::size_t>(job.width);
        inputs[i] = outside ? splat<Bytes>(job.fill)
                            : flipped<Dot::kElement>(load(pixel), splat<Bytes>(job.flip));
      }
    };
    if (x >= 0 && x + (Count - 1) * stride < job.width) return load_each(false);
    load_each(true);
  }

  // The hardware cannot follow a walk down one vector of each pixel.
  template <int Pixels>
  static FASTGEMM_INLINE void prefetch(const DepthwiseJob& job, const Groups& groups, Index vector,
                                       Index first) {
    const Index stride = stride_of(job);
    for (Index line = job.line_count - groups.fresh_lines; line < job.line_count; ++line) {
      const Byte* input =
          job.lines[line] + groups.ahead + groups.offsets[vector] + first * stride * job.pitch;
      for (Index i = 0; i < Pixels * stride; ++i) __builtin_prefetch(input + i * job.pitch, 0, 2);
    }
    if (job.next_line == 0) return;
    const Byte* sums = job.sums + job.next_line + first * job.sums_stride + vector * kVectorBytes;
    FASTGEMM_UNROLL
    for (int p = 0; p < Pixels; ++p) __builtin_prefetch(sums + p * job.sums_stride, 1, 2);
  }

  // One vector of outputs, for `count` of Pixels pixels from `first` on.
  template <int Pixels>
  static FASTGEMM_INLINE void run_patch(const DepthwiseJob& job, const Groups& groups, Index vector,
                                        Index first, Index count) {
    constexpr int kInputs = Pixels + Taps - 1;
    const Index channel = vector * kLanes, stride = stride_of(job),
                taps = Taps > 1 ? Taps : job.taps;
    const Byte* first_weights =
        job.weights + vector * job.line_count * job.taps * groups.words * kVectorBytes;
    if (groups.fresh_lines != 0) prefetch<Pixels>(job, groups, vector, first);
    Sum sums[Pixels];
    FASTGEMM_UNROLL
    for (int p = 0; p < Pixels; ++p)
      sums[p] = load<Sum>(static_cast<const std::int32_t*>(job.start) + channel);
    for (Index line = 0; line < job.line_count; ++line) {
      for (Index tap = 0; tap < (Taps > 1 ? 1 : job.taps); ++tap) {
        Bytes inputs[kInputs];
        load_inputs(job, job.lines[line] + groups.offsets[vector],
                    job.first_x + first * stride + tap * job.dilation, inputs);
        Ints lanes = load<Ints>(groups.lanes + channel);
        const Byte* weights = first_weights + (line * groups.words * taps + tap) * kVectorBytes;
        for (Index left = groups.words; left != 0;
             --left, lanes += 1, weights += taps * kVectorBytes) {
          Bytes factors[Taps];
          FASTGEMM_UNROLL
          for (int t = 0; t < Taps; ++t) {
            Bytes factor = load(weights + t * kVectorBytes);
            keep_in_register(factor);  // or GCC loads it once for each use
            factors[t] = factor;
          }
          FASTGEMM_UNROLL
          for (int i = 0; i < kInputs; ++i) {
            const Bytes spread = permute_lanes(inputs[i], lanes);
            FASTGEMM_UNROLL
            for (int t = 0; t < Taps; ++t) {
              if (i >= t && i - t < Pixels) Dot::add(sums + i - t, spread, factors[t]);
            }
          }
        }
      }
    }
    const Index bytes = (job.channels - channel) * 4;
    Byte* target = job.sums + first * job.sums_stride + channel * 4;
    FASTGEMM_UNROLL
    for (int p = 0; p < Pixels; ++p, target += job.sums_stride) {
      if (p == count) break;
      bytes >= kVectorBytes ? store(target, sums[p]) : store_first(target, Bytes(sums[p]), bytes);
    }
  }

  static __attribute__((noinline)) void run(const DepthwiseJob& shared,
                                            const Groups& shared_groups) {
    const DepthwiseJob job = shared;  // locals that the stores cannot alias
    const Groups groups = shared_groups;
    for (Index vector = 0; vector * kLanes < job.channels; ++vector) {
      Index first = 0;
      for (; job.pixels - first > kPixels / 2; first += kPixels)
        run_patch<kPixels>(job, groups, vector, first, job.pixels - first);
      if (first < job.pixels)
        run_patch<kPixels / 2>(job, groups, vector, first, job.pixels - first);
    }
  }
};

template <class Dot>
void grouped(const DepthwiseJob& job, const Groups& groups) {
  if (job.taps == 3 && job.stride == 1 && job.dilation == 1)
    return Grouped<Dot, 3>::run(job, groups);
  Grouped<Dot, 1>::run(job, groups);
}

}  // namespace
}  // namespace fastgemm
