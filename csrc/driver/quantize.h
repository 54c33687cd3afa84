// Quantizing and dequantizing whole arrays.
#pragma once

#include "driver/shapes.h"
#include "runtime/team.h"

namespace fastgemm {

// A dense array of shape (outer, count, inner), with one scale to each of `count` channels.
struct Channels {
  Byte* data;
  Type type;
  Index outer, count, inner;

  Index size() const { return outer * count * inner; }
};

// Each channel's scale and zero point, for the 8-bit type that starts at `low`.
void measure_channels(const Kernel& kernel, const Channels& x, bool symmetric, int low,
                      float* scales, std::int32_t* zero_points, Team team);

// Returns false if x is not finite.
bool quantize_channels(const Kernel& kernel, const Channels& x, const float* scales,
                       const std::int32_t* zero_points, Range limits, Byte* out, Team team);

void dequantize_channels(const Kernel& kernel, const Channels& q, const float* scales,
                         const std::int32_t* zero_points, Byte* out, Team team);

}  // namespace fastgemm
