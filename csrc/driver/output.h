// Takes a task's sums through the output stage to wherever the results go.
#pragma once

#include "driver/product.h"

namespace fastgemm {

class Output {
 public:
  explicit Output(const Task& task);

  // Whether the sums are the results, so that tiles may write them straight into `out`.
  bool holds_sums() const { return holds_sums_; }

  // Calls action(span) for each span of the depth; it must pass every sum of the task to take().
  // If there are several, they are added in 64 bits.
  template <class Action>
  void for_each_span(Action action) {
    const Slice depth = task_.product.depth;
    if (is_wide_ && depth.elements() > kSpanDepth)
      wide_ = task_.scratch.take_zeros<std::int64_t>(task_.rows.size() * task_.columns.size());
    for_each_slice(depth, task_.product.is_real() ? depth.elements() : kSpanDepth,
                   [&](const Slice& span, bool, bool) {
                     const Scratch::Scope scope(task_.scratch);
                     action(span);
                   });
    if (wide_ == nullptr) return;
    take_unbiased(task_.rows, task_.columns,
                  {reinterpret_cast<Byte*>(wide_), task_.columns.size() * 8}, Type::kInt64);
  }

  // Sums with all their terms, readable in whole vectors.
  void take(Range rows, Range columns, Byte* sums, Index stride) const;

  // The same for all of the task's sums, stored as [column][row].
  void take_columns(const Matrix& sums) const;

  // Sums of int32 or int64 that still lack the bias.
  void take_unbiased(Range rows, Range columns, const Matrix& sums, Type type) const;

  // Loops that write results themselves, from a stage_job; null if none suit.
  FusedMultiply fused_multiply() const;
  FusedDepthwise fused_depthwise() const;
  StageJob stage_job(Range rows, Range columns, const Matrix& sums, const Matrix& target) const;

 private:
  template <class Write>
  void deliver(Range rows, Range columns, Write write) const;
  void deliver_narrow(Range rows, Range columns, Byte* sums, Index stride) const;
  void run_stage(Range rows, Range columns, const Matrix& sums, const Matrix& target) const;
  Strip<float> row_scales(Index row) const;

  const Task& task_;
  const Plan& plan_;
  StageNeeds needs_;
  Stage stage_;
  bool sums_are_results_, dense_, is_wide_, holds_sums_;
  std::int64_t* wide_ = nullptr;
};

// The output stage alone. `sums` is m by n, of int32 or int64.
void requantize(const Product& product, const Matrix& sums, Type sum_type, Team team);

}  // namespace fastgemm
