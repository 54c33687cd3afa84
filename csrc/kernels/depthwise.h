// Depthwise convolution. With rows of the image interleaved, one dot product adds a whole column
// of the filter for every channel in a vector.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"

namespace fastgemm {
namespace {

template <class Dot>
void interleave_line(const Byte* const* __restrict rows, Index count, Byte flip, Byte* line) {
  constexpr int kGroup = Dot::kGroup;
  const Index bytes = count * Dot::kElement;
  const auto flips = splat<Bytes>(flip);
  const auto step = [&](Index at, auto read) __attribute__((always_inline)) {
    Bytes v[kGroup];
    FASTGEMM_UNROLL
    for (int g = 0; g < kGroup; ++g) v[g] = read(rows[g] + at);
    interleave<kGroup>(v);
    FASTGEMM_UNROLL
    for (int g = 0; g < kGroup; ++g) store(line + at * kGroup + g * kVectorBytes, v[g]);
  };
  Index at = 0;
  if (flip != 0) {
    for (; at + kVectorBytes <= bytes; at += kVectorBytes) step(at, [&](const Byte* p) { return load(p) ^ flips; });
  }
  for (; at + kVectorBytes <= bytes; at += kVectorBytes) step(at, [](const Byte* p) { return load(p); });
  if (at < bytes) step(at, [&](const Byte* p) { return load_first(p, bytes - at) ^ flips; });
}

constexpr int kDepthwisePixels = 4;

// One vector of channels for kDepthwisePixels pixels. A Stride other than 0 promises three adjacent
// taps, so that the pixels share their loads. A Border may lack pixels or reach into the padding,
// and a Tail lacks channels.
template <class Dot, int Stride, bool Border, bool Tail>
FASTGEMM_INLINE void depthwise_patch(const DepthwiseJob& job, Index pixel, Index channel) {
  using Sum = typename Dot::Sum;
  constexpr int kUnit = Dot::kGroup * Dot::kElement, kPixels = kDepthwisePixels;
  const Index channels = job.channels - channel, pitch = job.channels * kUnit;
  const Index x = job.first_x + pixel * job.stride;
  Sum sums[kPixels][Dot::kSums];
  FASTGEMM_UNROLL
  for (int i = 0; i < kPixels * Dot::kSums; ++i) {
    sums[i / Dot::kSums][i % Dot::kSums] = load<Sum>(static_cast<const std::int32_t*>(job.start) + channel + i % Dot::kSums * kLanes);
  }
  const Byte* weights = job.weights + channel * kUnit;
  for (Index line = 0; line < job.line_count; ++line) {
    const Byte* origin = job.lines[line] + x * pitch + channel * kUnit;
    const auto input = [&](Index offset) __attribute__((always_inline)) {
      if (Border && static_cast<std::size_t>(x + offset) >= static_cast<std::size_t>(job.width)) {
        return splat<Bytes>(job.fill);
      }
      return Tail ? load_first(origin + offset * pitch, channels * kUnit) : load(origin + offset * pitch);
    };
    if constexpr (Stride != 0) {
      Bytes inputs[(kPixels - 1) * Stride + 3];
      FASTGEMM_UNROLL
      for (int i = 0; i < (kPixels - 1) * Stride + 3; ++i) inputs[i] = input(i);
      FASTGEMM_UNROLL
      for (int tap = 0; tap < 3; ++tap, weights += job.weights_stride) {
        FASTGEMM_UNROLL
        for (int p = 0; p < kPixels; ++p) Dot::add(sums[p], inputs[p * Stride + tap], load(weights));
      }
    } else {
      for (Index tap = 0; tap < job.taps; ++tap, weights += job.weights_stride) {
        FASTGEMM_UNROLL
        for (int p = 0; p < kPixels; ++p) Dot::add(sums[p], input(p * job.stride + tap * job.dilation), load(weights));
      }
    }
  }
  FASTGEMM_UNROLL
  for (int p = 0; p < kPixels; ++p) {
    if (Border && pixel + p >= job.pixels) break;
    FASTGEMM_UNROLL
    for (int s = 0; s < Dot::kSums; ++s) {
      Byte* target = job.sums + (pixel + p) * job.sums_stride + (channel + s * kLanes) * 4;
      if (!Tail) store(target, sums[p][s]);
      else if (channels > s * kLanes) store_first(target, Bytes(sums[p][s]), at_most<Index>(channels - s * kLanes, kLanes) * 4);
    }
  }
}

template <class Dot, int Stride, bool Border>
FASTGEMM_INLINE void depthwise_pixels(const DepthwiseJob& job, Index pixel) {
  constexpr int kChannels = Dot::kSums * kLanes;
  Index channel = 0;
  for (; channel + kChannels <= job.channels; channel += kChannels) depthwise_patch<Dot, Stride, Border, false>(job, pixel, channel);
  if (channel < job.channels) depthwise_patch<Dot, Stride, Border, true>(job, pixel, channel);
}

template <class Dot, int Stride>
__attribute__((noinline)) void depthwise_run(const DepthwiseJob& __restrict job) {
  const Index reach = (kDepthwisePixels - 1) * job.stride + (job.taps - 1) * job.dilation;
  for (Index pixel = 0; pixel < job.pixels; pixel += kDepthwisePixels) {
    const Index x = job.first_x + pixel * job.stride;
    if (x >= 0 && x + reach < job.width && pixel + kDepthwisePixels <= job.pixels) depthwise_pixels<Dot, Stride, false>(job, pixel);
    else depthwise_pixels<Dot, Stride, true>(job, pixel);
  }
}

template <class Dot>
void depthwise(const DepthwiseJob& job) {
  const bool adjacent = job.taps == 3 && job.dilation == 1;
  if (adjacent && job.stride == 1) return depthwise_run<Dot, 1>(job);
  if (adjacent && job.stride == 2) return depthwise_run<Dot, 2>(job);
  depthwise_run<Dot, 0>(job);
}

}  // namespace
}  // namespace fastgemm
