// Depthwise convolution with any filter, and convolution in very small channel groups. Both work on
// one vector of output channels for a few neighbouring pixels at a time.
//
// For depthwise, rows of the image are interleaved, so that one dot product adds a column of the
// filter. For small groups, a permutation hands each lane a word of its own group's inputs.
#pragma once

#include "kernels/simd/dot.h"
#include "kernels/simd/shuffle.h"

namespace fastgemm {
namespace {

inline void copy_pixels(const Byte* source, Index pitch, Index count, Index bytes, Byte flip,
                        Byte* target) {
  if (pitch == bytes) {
    bytes *= count;
    count = 1;
  }
  for (; count > 0; --count, source += pitch, target += bytes) {
    Index at = 0;
    _Pragma("GCC unroll 4") for (; at + kVectorBytes <= bytes; at += kVectorBytes)
        store(target + at, load(source + at) ^ flip);
    if (at < bytes) store(target + at, load_first(source + at, bytes - at) ^ flip);
  }
}

inline void interleave_rows(const Byte* const* shared, Index count, Byte* line) {
  const Byte* const rows[] = {shared[0], shared[1], shared[2], shared[3]};
  for (Index at = 0; at < count; at += kVectorBytes) {
    Bytes v[4];
    FASTGEMM_UNROLL
    for (int r = 0; r < 4; ++r) v[r] = loaded_once(load(rows[r] + at));
    interleave<4>(v);
    store_each<4>(line + 4 * at, v);
  }
}

// Adds inputs[i] * weights[i] for Count taps, two at a time if the Dot is faster that way.
template <class Dot, int Count>
FASTGEMM_INLINE void add_taps(typename Dot::Sum* sums, const Bytes* inputs, const Bytes* weights) {
  constexpr int kTaken = Dot::kSums == 4 && Count > 1 ? 2 : 1;
  if constexpr (kTaken == 2)
    Dot::add_two(sums, inputs, weights);
  else
    Dot::add(sums, *inputs, *weights);
  if constexpr (Count > kTaken)
    add_taps<Dot, Count - kTaken>(sums, inputs + kTaken, weights + kTaken);
}

// Where one vector of outputs finds its operands.
struct ChannelVector {
  Index first_output, input_offset;
  const Byte* weights;
  Index weight_pitch;
};

// With Taps above 1, the job has that many and this Stride, so that the pixels share their loads.
template <class Dot, bool Grouped, int Taps = 1, int Stride = 1>
struct LineFilter {
  using Sum = typename Dot::Sum;
  static constexpr int kSums = Dot::kSums, kUnit = Dot::kDepth * Dot::kElement;

  template <int Pixels>
  static FASTGEMM_INLINE void run_pixels(const LineJob& job, const ChannelGroups& groups,
                                         const ChannelVector& vector, Index first) {
    const Index words = Grouped ? groups.words : 1,
                step = Taps > 1 ? job.pitch : job.stride * job.pitch;
    Sum sums[Pixels][kSums];
    FASTGEMM_UNROLL
    for (int i = 0; i < Pixels * kSums; ++i)
      sums[i / kSums][i % kSums] = load<Sum>(job.start + vector.first_output + i % kSums * kLanes);
    const Byte* weights = vector.weights;
    const Index corner = first * job.stride * job.pitch + vector.input_offset;
    for (Index line = 0; line < job.line_count; ++line) {
      for (Index tap = 0; tap < (Taps > 1 ? 1 : job.taps);
           ++tap, weights += Taps * words * vector.weight_pitch) {
        for (Index word = 0; word < words; ++word) {
          const Ints lanes =
              Grouped ? load<Ints>(groups.lanes + vector.first_output) + int(word) : Ints{};
          Bytes factors[Taps], inputs[(Pixels - 1) * Stride + Taps];
          FASTGEMM_UNROLL
          for (int t = 0; t < Taps; ++t)
            factors[t] = loaded_once(load(weights + (t * words + word) * vector.weight_pitch));
          const Byte* next = job.lines[line] + corner + tap * job.pitch;
          FASTGEMM_UNROLL
          for (int p = 0; p < Pixels; ++p) {
            FASTGEMM_UNROLL
            for (int i = p == 0 ? 0 : Taps - Stride; i < Taps; ++i, next = opaque(next + step)) {
              const Bytes x = loaded_once(load(next));
              inputs[p * Stride + i] = Grouped ? permute_lanes(x, lanes) : x;
            }
            add_taps<Dot, Taps>(sums[p], inputs + p * Stride, factors);
          }
        }
      }
    }
    // Lanes past this vector's outputs are stored too, and the next vector overwrites them.
    Byte* target = job.sums + first * job.sums_stride + vector.first_output * 4;
    const Index bytes = (job.channels - vector.first_output) * 4;
    FASTGEMM_UNROLL
    for (int p = 0; p < Pixels; ++p, target += job.sums_stride) {
      if (__builtin_expect(bytes >= kSums * kVectorBytes, 1)) {
        store_each<kSums>(target, sums[p]);
        continue;
      }
      FASTGEMM_UNROLL
      for (int at = 0; at < kSums * kVectorBytes; at += kVectorBytes) {
        if (at < bytes)
          store_first(target + at, Bytes(sums[p][at / kVectorBytes]),
                      at_most<Index>(bytes - at, kVectorBytes));
      }
    }
  }

  // Takes enough pixels at once to hide the latency of each sum. The last of them may overlap the
  // ones before, unless half as many will do.
  template <int Pixels = 8 / kSums>
  static __attribute__((noinline)) void run(const LineJob& shared,
                                            const ChannelGroups& shared_groups, Index begin = 0) {
    const LineJob job = shared;
    const ChannelGroups groups = shared_groups;
    const Index end = job.pixels < Pixels
                          ? begin
                          : begin + (job.pixels - begin + (Pixels - 1) / 2) / Pixels * Pixels;
    const Index count = Grouped ? groups.vector_count : ceil_div(job.channels, kSums * kLanes);
    for (Index i = 0; i < count && begin < end; ++i) {
      const Index output = i * kSums * kLanes;
      ChannelVector vector{output, output * kUnit, job.weights + output * kUnit,
                           job.channels * kUnit};
      if constexpr (Grouped) {
        vector = {groups.vectors[i].first_output, groups.vectors[i].input_offset,
                  job.weights + i * job.line_count * job.taps * groups.words * kVectorBytes,
                  kVectorBytes};
      }
      for (Index first = begin; first < end; first += Pixels)
        run_pixels<Pixels>(job, groups, vector, at_most(first, job.pixels - Pixels));
    }
    if constexpr (Pixels > 1) {
      if (end < job.pixels) run<Pixels / 2>(shared, shared_groups, end);
    }
  }
};

template <class Dot>
void any_filter(const LineJob& job) {
  if (job.taps == 3 && job.stride == 1) return LineFilter<Dot, false, 3, 1>::run(job, {});
  if (job.taps == 3 && job.stride == 2) return LineFilter<Dot, false, 3, 2>::run(job, {});
  if (job.taps == 5 && job.stride == 1) return LineFilter<Dot, false, 5, 1>::run(job, {});
  if (job.taps == 5 && job.stride == 2) return LineFilter<Dot, false, 5, 2>::run(job, {});
  LineFilter<Dot, false>::run(job, {});
}

template <class Dot>
void small_groups(const LineJob& job, const ChannelGroups& groups) {
  if (job.taps == 3 && job.stride == 1) return LineFilter<Dot, true, 3, 1>::run(job, groups);
  LineFilter<Dot, true>::run(job, groups);
}

}  // namespace
}  // namespace fastgemm
