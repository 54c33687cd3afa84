// Takes one thread's sums through the output stage to wherever the results go.
#pragma once

#include "kernels/api/kernel.h"
#include "output/plan.h"
#include "runtime/team.h"

namespace fastgemm {

// Consumes results in place of an array. Threads may offer at once, and in any order.
class ResultSink {
 public:
  virtual ~ResultSink() = default;
  // The values are aligned, and can be read in whole vectors.
  virtual void offer(Range rows, Range columns, const Matrix& values, Worker& worker) = 0;
};

struct Destination {
  Matrix out;
  ResultSink* sink = nullptr;
  Index first_sink_row = 0;   // of this item of a batch
  Index first_parameter = 0;  // the column of the plan that belongs to this channel group's first
};

class Output {
 public:
  // A depth of 0 means that the sums may be any int32.
  Output(const Kernel& kernel, const Plan& plan, Index depth, const Destination& to,
         Worker& worker);

  // Whether the sums are the results, so that a kernel may write them straight into `out`.
  bool holds_sums() const { return sums_are_results_ && is_dense_ && !is_wide_; }
  // What a kernel needs to choose a fused stage, or null if the sums must come through take().
  const StageKind* fusable_stage() const {
    return is_dense_ && !is_wide_ && plan_.integer_sums ? &kind_ : nullptr;
  }
  StageJob stage_job(Range rows, Range columns, const Matrix& sums, const Matrix& target) const;

  // Sums that can be read in whole vectors. They have their bias, unless the plan is wide.
  void take(Range rows, Range columns, const Matrix& sums) const;
  // Sums of int32 or int64 that still lack the bias.
  void take_unbiased(Range rows, Range columns, const Matrix& sums, Type type) const;

  // Calls action(span) for each span of the depth, which must pass all these sums to take(). If
  // there are several spans, their sums are added up in 64 bits.
  template <class Action>
  void for_each_span(const Slice& depth, Range rows, Range columns, Action action) {
    if (!is_wide_ || depth.elements() <= kSpanDepth) return action(depth);
    const Matrix totals{worker_.scratch.take_zeros(rows.size() * columns.size() * 8),
                        columns.size() * 8, 8};
    totals_ = {totals, rows.begin, columns.begin};
    for_each_slice(depth, kSpanDepth, [&](const Slice& span, bool, bool) {
      const Scratch::Scope scope(worker_.scratch);
      action(span);
    });
    take_unbiased(rows, columns, totals, Type::kInt64);
  }

  Destination to;
  // If the rows are quantized during the call, their scales from `first_scaled_row` on.
  const float* row_scales = nullptr;
  Index first_scaled_row = 0;

 private:
  template <class Write>
  void deliver(Range rows, Range columns, Write write) const;
  void run_stage(Range rows, Range columns, const Matrix& sums, const Matrix& target) const;
  Strip<float> row_scales_from(Index row) const;

  const Kernel& kernel_;
  const Plan& plan_;
  Worker& worker_;
  StageKind kind_;
  Stage stage_;  // null for results of 64 bits
  bool sums_are_results_, is_dense_, is_wide_;
  struct {
    Matrix sums;
    Index first_row, first_column;
  } totals_{};
};

}  // namespace fastgemm
