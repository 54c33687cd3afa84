// Depthwise convolution. With rows of the image interleaved, one dot product adds a whole column
// of the filter for every channel in a vector.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"

namespace fastgemm {
namespace {

template <class Dot>
void interleave_line(const Byte* const* shared_rows, Index count, Byte flip, Byte* line) {
  constexpr int kGroup = Dot::kGroup;
  static_assert(kGroup == 4);
  const Byte* const rows[] = {shared_rows[0], shared_rows[1], shared_rows[2], shared_rows[3]};
  const Index bytes = count * Dot::kElement;
  const auto flips = splat<Bytes>(flip);
  const auto run = [&](int distinct, auto prepare) __attribute__((always_inline)) {
    const auto step = [&](Index at, auto read) __attribute__((always_inline)) {
      Bytes v[kGroup];
      FASTGEMM_UNROLL
      for (int g = 0; g < kGroup; ++g)
        v[g] = g < distinct ? prepare(read(rows[g] + at)) : v[distinct - 1];
      interleave<kGroup>(v);
      store_four(line + at * kGroup, v);
    };
    const Index whole = bytes & -kVectorBytes;
    for (Index at = 0; at < whole; at += kVectorBytes)
      step(at, [](const Byte* p) { return load(p); });
    if (whole < bytes) step(whole, [&](const Byte* p) { return load_first(p, bytes - whole); });
  };
  const auto flip_all = [&](Bytes x) { return x ^ flips; };
  // A filter three rows high repeats its last.
  if (rows[3] != rows[2])
    run(4, flip_all);
  else if (flip != 0)
    run(3, flip_all);
  else
    run(3, [](Bytes x) { return x; });
}

// Calls action(is_tail, channel, count) for each vector of channels. The last goes over some of
// them again, so only fewer channels than one vector make a tail. The second starts at `second`.
template <int Channels, class Action>
FASTGEMM_INLINE void for_each_channel_vector(Index channels, Index second, Action action) {
  if (channels < Channels) return action(Flag<true>{}, 0, channels);
  for (Index channel = 0; channel < channels; channel += channel == 0 ? second : Channels)
    action(Flag<false>{}, at_most(channel, channels - Channels), Index{Channels});
}

// Works on one vector of channels for a few neighbouring pixels at a time.
// A Stride other than 0 promises Taps adjacent taps, so that the pixels share their loads.
// Lines is the number of lines, or 0 for any; if it is known, the weights stay in registers.
template <class Dot, int Stride, int Lines, int Taps = 3>
struct Depthwise {
  using Sum = typename Dot::Sum;
  static constexpr int kUnit = Dot::kGroup * Dot::kElement, kChannels = kVectorBytes / kUnit;
  static constexpr int kPixels = Dot::kSums == 1 ? 4 : 2, kSums = Dot::kSums;
  static constexpr bool kFlips = kUnit == 1;

  static FASTGEMM_INLINE void add_taps(Sum* sums, const Bytes* inputs, const Bytes* weights,
                                       int taps) {
    FASTGEMM_UNROLL
    for (int tap = 0; tap < taps; ++tap) {
      if constexpr (kFlips) {
        if (tap % 2 != 0) continue;
        if (tap + 1 < taps) {
          Dot::add_two(sums, inputs + tap, weights + tap);
          continue;
        }
      }
      Dot::add(sums, inputs[tap], weights[tap]);
    }
  }

  // What stays the same along one vector of channels.
  struct Column {
    Index offset;    // into each line
    Index channels;  // of a Tail
    const Byte* weights;
    Bytes held[Taps * Lines + 1];
    const Byte* lines[Lines + 1];
    Sum start[kSums];
  };

  // A Border may lack pixels or reach into the padding, and a Tail lacks channels.
  template <bool Border, bool Tail, int Pixels = kPixels>
  static FASTGEMM_INLINE void run_patch(const DepthwiseJob& job, const Column& column, Index x,
                                        Index pixels, Byte* target) {
    const Index pitch = job.channels * kUnit;
    Sum sums[Pixels][kSums];
    FASTGEMM_UNROLL
    for (int i = 0; i < Pixels * kSums; ++i) sums[i / kSums][i % kSums] = column.start[i % kSums];
    const auto input = [&](const Byte* line, Index at) __attribute__((always_inline)) {
      if (Border && static_cast<std::size_t>(at) >= static_cast<std::size_t>(job.width))
        return splat<Bytes>(job.fill);
      const Bytes v =
          Tail ? load_first(line + at * pitch, column.channels * kUnit) : load(line + at * pitch);
      return kFlips ? v ^ job.flip : v;
    };
    // Where products go in pairs, the last tap of the first line waits for that of the second.
    Bytes last_taps[Pixels][2];
    const auto add_adjacent = [&](const Byte* line, const Bytes* weights,
                                  int index) __attribute__((always_inline)) {
      Bytes inputs[(Pixels - 1) * Stride + Taps];
      FASTGEMM_UNROLL
      for (int i = 0; i < (Pixels - 1) * Stride + Taps; ++i) {
        Bytes v = input(line, x + i);
        if (kVectorBytes > 16) keep_in_register(v);
        inputs[i] = v;
      }
      const bool waits = kFlips && Lines > 1 && index < 2;
      FASTGEMM_UNROLL
      for (int p = 0; p < Pixels; ++p) {
        add_taps(sums[p], inputs + p * Stride, weights, waits ? Taps - 1 : Taps);
        if (!waits) continue;
        last_taps[p][index] = inputs[p * Stride + Taps - 1];
        const Bytes last_weights[] = {column.held[Lines > 1 ? Taps - 1 : 0], weights[Taps - 1]};
        if (index == 1) add_taps(sums[p], last_taps[p], last_weights, 2);
      }
    };
    FASTGEMM_UNROLL
    for (int i = 0; i < Lines; ++i) add_adjacent(column.lines[i], column.held + Taps * i, i);
    const Byte* weights = column.weights;
    for (Index i = 0; Lines == 0 && i < job.line_count; ++i) {
      if constexpr (Stride != 0) {
        Bytes taps[Taps];
        FASTGEMM_UNROLL
        for (int tap = 0; tap < Taps; ++tap, weights += pitch) taps[tap] = load(weights);
        add_adjacent(job.lines[i] + column.offset, taps, 0);
        continue;
      }
      for (Index tap = 0; tap < job.taps; ++tap, weights += pitch) {
        FASTGEMM_UNROLL
        for (int p = 0; p < Pixels; ++p) {
          Dot::add(sums[p],
                   input(job.lines[i] + column.offset, x + p * job.stride + tap * job.dilation),
                   load(weights));
        }
      }
    }
    FASTGEMM_UNROLL
    for (int p = 0; p < Pixels; ++p, target += job.sums_stride) {
      if (Border && p >= pixels) break;
      FASTGEMM_UNROLL
      for (int s = 0; s < kSums; ++s) {
        const Index left = column.channels - s * kLanes;
        if (!Tail)
          store(target + s * kVectorBytes, sums[p][s]);
        else if (left > 0)
          store_first(target + s * kVectorBytes, Bytes(sums[p][s]),
                      at_most<Index>(left, kLanes) * 4);
      }
    }
  }

  // Patches that start in `inner` are no Border.
  template <bool Tail>
  static FASTGEMM_INLINE void run_column(const DepthwiseJob& job, Index channel, Index count,
                                         Index inner_begin, Index inner_end) {
    Column column;
    column.offset = channel * kUnit;
    column.channels = count;
    column.weights = job.weights + column.offset;
    FASTGEMM_UNROLL
    for (int i = 0; i < Taps * Lines; ++i)
      column.held[i] = load(column.weights + i * job.channels * kUnit);
    FASTGEMM_UNROLL
    for (int i = 0; i < Lines; ++i) column.lines[i] = job.lines[i] + column.offset;
    FASTGEMM_UNROLL
    for (int s = 0; s < kSums; ++s)
      column.start[s] =
          load<Sum>(static_cast<const std::int32_t*>(job.start) + channel + s * kLanes);
    const Index step = kPixels * (Stride != 0 ? Stride : job.stride);
    Index x = job.first_x;
    Byte* target = job.sums + channel * 4;
    for (Index pixel = 0; pixel < job.pixels;
         pixel += kPixels, x += step, target += kPixels * job.sums_stride) {
      if (pixel >= inner_begin) {
        for (; pixel < inner_end;
             pixel += kPixels, x += step, target += kPixels * job.sums_stride) {
          run_patch<false, Tail>(job, column, x, kPixels, target);
        }
        if (pixel >= job.pixels) break;
      }
      // A last pair of pixels is common.
      if (kPixels == 4 && pixel + 2 >= job.pixels) {
        if (pixel + 2 == job.pixels && pixel >= inner_begin && pixel < inner_end + 2)
          return run_patch<false, Tail, 2>(job, column, x, 2, target);
        return run_patch<true, Tail, 2>(job, column, x, job.pixels - pixel, target);
      }
      if (kPixels == 2 && pixel + 1 == job.pixels)
        return run_patch<true, Tail, 1>(job, column, x, 1, target);
      run_patch<true, Tail>(job, column, x, job.pixels - pixel, target);
    }
  }

  static __attribute__((noinline)) void run(const DepthwiseJob& shared) {
    const DepthwiseJob job = shared;  // a local that the stores cannot alias
    const Index stride = Stride != 0 ? Stride : job.stride;
    const Index room = job.width - job.first_x - (job.taps - 1) * job.dilation;
    const Index inner_begin = (stride - 1 - job.first_x) / stride;
    const Index inner_end = at_most((room + stride - 1) / stride, job.pixels) - (kPixels - 1);
    for_each_channel_vector<kChannels>(
        job.channels, kChannels,
        [&](auto tail, Index channel, Index count) __attribute__((always_inline)) {
          run_column<tail.kValue>(job, channel, count, inner_begin, inner_end);
        });
  }
};

template <class Dot, int Lines, int Taps>
FASTGEMM_INLINE void run_adjacent(const DepthwiseJob& job) {
  job.stride == 1 ? Depthwise<Dot, 1, Lines, Taps>::run(job)
                  : Depthwise<Dot, 2, Lines, Taps>::run(job);
}

template <class Dot>
void depthwise(const DepthwiseJob& job) {
  constexpr int kLines = (3 + Dot::kGroup - 1) / Dot::kGroup;
  if (job.dilation == 1 && job.stride <= 2) {
    if (job.taps == 3 && job.line_count == kLines) return run_adjacent<Dot, kLines, 3>(job);
    // A Dot that widens its operands has no registers to spare for five taps.
    if constexpr (Dot::kIsDotProduct || Dot::kGroup == 1) {
      if (job.taps == 5) return run_adjacent<Dot, 0, 5>(job);
    }
  }
  Depthwise<Dot, 0, 0>::run(job);
}

}  // namespace
}  // namespace fastgemm
