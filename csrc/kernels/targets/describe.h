// Builds the descriptors of kernels/api from an instruction set's Loop (gemm/tile.h) and its Dot
// (simd/dot.h). This is where the shared code is instantiated for each target.
#pragma once

#include "kernels/depthwise/filter_3x3.h"
#include "kernels/elementwise/copy.h"
#include "kernels/elementwise/quantize.h"
#include "kernels/elementwise/scores.h"
#include "kernels/elementwise/widen.h"
#include "kernels/gemm/broadcast_loop.h"
#include "kernels/gemm/fused.h"
#include "kernels/gemm/pack_weights.h"
#include "kernels/gemv/column_major.h"
#include "kernels/gemv/half.h"
#include "kernels/gemv/row_major.h"
#include "kernels/grouped/formats.h"
#include "kernels/output/bias.h"
#include "kernels/output/choose.h"
#include "kernels/targets/registry.h"

namespace fastgemm {
namespace {

// SafeLoop is a faster loop that is exact only on the panels that its is_safe accepts.
template <class Loop, class Dot, class SafeLoop = Loop>
constexpr GemmKernel describe_gemm(int block_depth, int macs_per_cycle,
                                   bool unsigned_columns = false) {
  static_assert(Loop::kRows <= kMaxTileRows && kRowStep % Loop::kRows == 0 &&
                kRowStep % kLanes == 0);
  static_assert(kMaxPanelColumns % (Loop::kVectors * kLanes) == 0 &&
                4 * kLanes <= kMaxPanelColumns);
  static_assert(kVectorBytes % Loop::kDepthStep == 0 && Loop::kDepthStep % Loop::kInterleave == 0);
  GemmKernel gemm{Loop::kRows,
                  Loop::kVectors * kLanes,
                  Loop::kInterleave,
                  Loop::kDepthStep,
                  block_depth,
                  macs_per_cycle,
                  Dot::kUnsignedRows,
                  unsigned_columns,
                  Loop::Rows::kTileFlips,
                  Loop::Rows::kPackedBytes,
                  multiply<Loop, SafeLoop>,
                  WeightPacker<Loop, Dot>::row_major,
                  WeightPacker<Loop, Dot>::column_major,
                  nullptr,
                  nullptr,
                  nullptr,
                  nullptr};
  if constexpr (Loop::kElement == 1) {
    gemm.choose_fused = choose_usual<FusedTiles<SafeLoop>>;
    gemm.pack_rows = pack_rows<Loop, Dot>;
  } else {
    gemm.multiply_half_panel = multiply_half_panel<Loop::kVectors>;
  }
  if constexpr (!kSame<SafeLoop, Loop>) gemm.is_safe = SafeLoop::is_safe;
  return gemm;
}

template <class Dot>
constexpr GemvKernel describe_gemv(int most_vectors, int most_deep_vectors = 0) {
  GemvKernel gemv{Dot::kUnsignedRows,
                  kSortsBySign<Dot>,
                  most_vectors,
                  at_least(most_deep_vectors, most_vectors),
                  run_gemv<AnyRowMajorGemv, Dot>,
                  run_gemv<AnyColumnMajorGemv, Dot>,
                  nullptr};
  if constexpr (Dot::kElement == 1) gemv.copy_and_sum = copy_and_sum<Dot>;
  return gemv;
}

// GroupDot adds a whole word of inputs into each lane.
template <class Dot, class GroupDot = Dot>
constexpr DepthwiseKernel describe_depthwise(int most_group_outputs, int lowest_weight = -128) {
  static_assert(GroupDot::kDepth * GroupDot::kElement == 4 &&
                (Dot::kDepth == 1 || Dot::kDepth == 4));
  DepthwiseKernel depthwise{
      Dot::kDepth,     Dot::kUnsignedRows, most_group_outputs,     lowest_weight, copy_pixels,
      interleave_rows, any_filter<Dot>,    small_groups<GroupDot>, nullptr,       nullptr};
  if constexpr (Dot::kElement == 4)
    depthwise.f32_3x3 = f32_3x3;
  else
    depthwise.choose_fused_3x3 = choose_usual<Fused3x3<Dot>>;
  return depthwise;
}

// Both are StepDots (grouped/step_dot.h).
template <class Dot, class RowDot = Dot>
constexpr GroupedKernel describe_grouped(int macs_per_cycle) {
  using G = Grouped<Dot, RowDot>;
  return {kGroupedColumns, macs_per_cycle, G::inputs_bytes, G::quantize, G::multiply};
}

constexpr Elementwise describe_elementwise() {
  return {choose_stage,  add_bias,      quantize,   dequantize,     measure_rows, measure_columns,
          choose_scales, quantize_rows, row_maxima, mark_not_below, copy,         repeat,
          widen_halves};
}

}  // namespace
}  // namespace fastgemm
