// Builds an instruction set's descriptors from its Loop (tile.h) and its Dot (dot.h).
#pragma once

#include "kernels/choose_stage.h"
#include "kernels/convert.h"
#include "kernels/depthwise.h"
#include "kernels/depthwise_3x3.h"
#include "kernels/depthwise_3x3_real.h"
#include "kernels/dots.h"
#include "kernels/fused.h"
#include "kernels/grouped.h"
#include "kernels/pack_weights.h"
#include "kernels/quantize.h"
#include "kernels/registry.h"
#include "kernels/sweep.h"
#include "kernels/tile.h"

namespace fastgemm {
namespace {

struct Tuning {
  int block_depth;
  int macs_per_cycle;
  int sweep_rows;
  int deep_sweep_rows = sweep_rows;
};

template <class Loop, class Dot, class SafeLoop = Loop, class DepthwiseDot = Dot>
constexpr Engine describe_engine(Tuning tuning) {
  Engine engine{};
  engine.element_bytes = Loop::kElement;
  engine.tile_rows = Loop::kRows;
  engine.panel_columns = Loop::kVectors * kLanes;
  engine.group = Loop::kGroup;
  engine.depth_step = Loop::kDepthStep;
  engine.block_depth = tuning.block_depth;
  engine.macs_per_cycle = tuning.macs_per_cycle;
  engine.unsigned_rows = Dot::kUnsignedRows;
  engine.packed_row_bytes = Loop::Rows::kPackedBytes;
  engine.tile_flips = Loop::Rows::kTileFlips;
  engine.spare_lane = kSpareLane<Loop>;
  engine.sweep_rows = tuning.sweep_rows;
  engine.deep_sweep_rows = tuning.deep_sweep_rows;
  engine.sweeps_by_sign = kSweepsBySign<Dot>;
  engine.depthwise_group = DepthwiseDot::kGroup;
  engine.multiply = multiply<Loop, SafeLoop>;
  engine.pack_row_major = WeightPacker<Loop, Dot>::row_major;
  engine.pack_column_major = WeightPacker<Loop, Dot>::column_major;
  if constexpr (Loop::kElement == 1) {
    engine.choose_fused = choose_usual<FusedTiles<SafeLoop>>;
    engine.pack_rows = pack_rows<Loop, Dot>;
    engine.copy_and_sum = copy_and_sum<Dot>;
  }
  if constexpr (!__is_same(SafeLoop, Loop)) engine.is_safe = SafeLoop::is_safe;
  engine.sweep = run_for_reading<Sweep, Dot, SweepJob>;
  engine.dots = run_for_reading<Dots, Dot, DotsJob>;
  engine.depthwise = depthwise<DepthwiseDot>;
  if constexpr (DepthwiseDot::kGroup > 1) {
    engine.interleave = interleave_line<Dot>;
  }
  if constexpr (DepthwiseDot::kIsDotProduct)
    engine.choose_depthwise_3x3 = choose_usual<Depthwise3x3<Dot>>;
  if constexpr (Loop::kElement == 4) engine.depthwise_3x3 = real_depthwise_3x3;
  if constexpr (Loop::kElement == 4 || Dot::kIsDotProduct) engine.grouped = grouped<Dot>;
  engine.transpose = transpose<Loop::kElement>;
  return engine;
}

// The same engine with tiles of uint8 by uint8, which spares such operands their flips.
template <class Loop, class Dot>
constexpr Engine with_unsigned_tiles(Engine engine) {
  engine.unsigned_rows = engine.unsigned_columns = true;
  engine.multiply = multiply<Loop, Loop>;
  engine.choose_fused = choose_usual<FusedTiles<Loop>>;
  engine.pack_row_major = WeightPacker<Loop, Dot>::row_major;
  engine.pack_rows = pack_rows<Loop, Dot>;
  return engine;
}

constexpr Elementwise describe_elementwise() {
  return {choose_stage, widen,           add_bias,      quantize,     dequantize,
          measure_rows, measure_columns, choose_scales, quantize_rows};
}

}  // namespace
}  // namespace fastgemm
