// An output stage is a Requantizer and then a Writer. It runs on sums in registers, or on a block
// of them in memory.
#pragma once

#include "kernels/output/writers.h"

namespace fastgemm {
namespace {

// Writes `count` results of one row, from V vectors of sums.
template <class Writer, int V, class Requantizer>
FASTGEMM_INLINE void finish_row(const StageJob& job, const Requantizer* requantizers,
                                const Ints* sums, Index row, Byte* out, Index count) {
  const float row_scale = job.row_scale.data[row * job.row_scale.step];
  typename Writer::Value v[4];
  FASTGEMM_UNROLL
  for (int i = 0; i < V; ++i) v[i] = requantizers[i](sums[i], row_scale);
  // Repeating a vector lets the compiler share the work of narrowing it.
  FASTGEMM_UNROLL
  for (int i = V; i < 4; ++i) v[i] = v[i % 2 % V];
  Writer::template write<V>(job, out, v, count);
}

// All rows of `count` columns, which fill V vectors. Parameters repeat every wrap + 1 columns.
template <class Requantizer, class Writer, int V>
FASTGEMM_INLINE void run_stage_columns(const StageJob& job, Index column, Index count,
                                       Index wrap = -1) {
  if constexpr (V > 1) {
    if (count <= (V - 1) * kLanes)
      return run_stage_columns<Requantizer, Writer, V - 1>(job, column, count);
  }
  Requantizer requantizers[V];
  FASTGEMM_UNROLL
  for (int i = 0; i < V; ++i) requantizers[i].set(job, column + (i * kLanes & wrap));
  const Byte* sums = job.sums + column * 4;
  Byte* out = job.out + column * Writer::kBytes;
  for (Index row = 0; row < job.rows; ++row, sums += job.sums_stride, out += job.out_stride) {
    Ints v[V];
    FASTGEMM_UNROLL
    for (int i = 0; i < V; ++i) v[i] = load<Ints>(sums + i * kVectorBytes);
    finish_row<Writer, V>(job, requantizers, v, row, out, count);
  }
}

template <class Requantizer, class Writer>
void run_stage(const StageJob& shared) {
  StageJob job = shared;
  constexpr Index kColumns = 4 * kLanes;
  // Rows of one or two vectors that lie end to end are narrowed four vectors at a time.
  if (Writer::kBytes < 4 && (job.columns == kLanes || job.columns == 2 * kLanes) &&
      job.sums_stride == job.columns * 4 && job.out_stride == job.columns * Writer::kBytes) {
    StageJob joined = job;
    joined.rows = job.rows * job.columns / kColumns;
    joined.sums_stride = kColumns * 4;
    joined.out_stride = kColumns * Writer::kBytes;
    run_stage_columns<Requantizer, Writer, 4>(joined, 0, kColumns, job.columns - 1);
    job.sums += joined.rows * joined.sums_stride;
    job.out += joined.rows * joined.out_stride;
    job.rows &= job.columns == kLanes ? 3 : 1;
  }
  Index column = 0;
  for (; column + kColumns <= job.columns; column += kColumns)
    run_stage_columns<Requantizer, Writer, 4>(job, column, kColumns);
  if (column < job.columns)
    run_stage_columns<Requantizer, Writer, 4>(job, column, job.columns - column);
}

}  // namespace
}  // namespace fastgemm
