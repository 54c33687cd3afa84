// Applies a DepthwiseFilter to a batch of images.
#pragma once

#include "ops/depthwise/filter.h"
#include "output/output.h"

namespace fastgemm {

enum class DepthwisePath : std::uint8_t { kAnyFilter, kSmallGroups, kFused3x3, kF32_3x3 };
constexpr const char* kDepthwisePathNames[] = {"any_filter", "small_groups", "fused_3x3",
                                               "f32_3x3"};

DepthwisePath choose_path(const DepthwiseFilter& filter, const Images& images, const Plan& plan);

// `out` has a row for each output pixel.
void run_depthwise(const DepthwiseFilter& filter, const Images& images, const Plan& plan,
                   const Matrix& out, const Team& team);

}  // namespace fastgemm
