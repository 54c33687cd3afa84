// A zero point that is one number folds into a term per row or column. One that varies makes a
// product of a row's factor and a column's, which the tile computes.
#include "ops/gemm/terms.h"

#include "ops/gemm/blocking.h"

namespace fastgemm {

// target[i] = function(i, values[first + i]), in a form that vectorizes for either kind of values.
template <class Function>
static std::int32_t* map_values(const PerIndex<std::int32_t>& values, Index first, Index count,
                                std::int32_t* __restrict target, Function function) {
  const std::int32_t *data = values.from(first).data, value = *data;
  if (values.varies()) {
    for (Index i = 0; i < count; ++i) target[i] = function(i, data[i]);
  } else {
    for (Index i = 0; i < count; ++i) target[i] = function(i, value);
  }
  return target;
}

const std::int32_t* zeros() {
  static_assert(kMaxTaskColumns >= kMaxTaskSide && kMaxPanelColumns >= kRowStep);
  static std::int32_t values[kMaxTaskColumns + 2 * kMaxPanelColumns];
  return values;
}

Terms::Terms(const Task& task, int a_shift, int b_shift)
    : task_(task), a_shift_(a_shift), b_shift_(b_shift) {
  const Product& p = task.product;
  if (p.depth.elements() == 0) return;
  const Plan& plan = *p.plan;
  if (p.quantizes_rows || plan.a_zero_point.varies())
    minus_a_zeros_ = task.scratch.take<std::int32_t>(task.rows.size());
  if (plan.b_zero_point.varies())
    minus_b_zeros_ = task.scratch.take<std::int32_t>(task.columns.size());
  else
    row_factor_ = -plan.b_zero_point[0] - b_shift;
  need_column_sums_ = minus_a_zeros_ != nullptr || plan.a_zero_point[0] + a_shift != 0;
  need_row_sums_ = row_factor_ != 0;
}

void Terms::set_columns(const std::int32_t* column_sums, Index depth) {
  const Product& p = task_.product;
  const Plan& plan = *p.plan;
  const Index first = p.to.first_parameter + task_.columns.begin, count = task_.columns.size();
  const auto array = [&] { return task_.scratch.take<std::int32_t>(count); };
  const int shift = b_shift_, k = static_cast<int>(depth);
  if (minus_b_zeros_ != nullptr)
    map_values(plan.b_zero_point, first, count, minus_b_zeros_,
               [=](Index, int zero) { return -zero - shift; });
  centered_sums_ = column_sums;
  if (need_column_sums_ && need_row_sums_) {
    centered_sums_ = map_values(plan.b_zero_point, first, count, array(), [=](Index j, int zero) {
      return column_sums[j] - k * (zero + shift);
    });
  }
  // The bias of a wide product is added later, in 64 bits.
  const PerIndex<std::int32_t>& bias = plan.is_wide(p.depth.elements()) ? no_bias() : plan.bias;
  if (need_column_sums_ && minus_a_zeros_ == nullptr) {
    const int zero = plan.a_zero_point[0] + a_shift_;
    columns_ = map_values(bias, first, count, array(), [=, sums = centered_sums_](Index j, int b) {
      return b - zero * sums[j];
    });
  } else if (bias.varies()) {
    columns_ = bias.from(first).data;
  } else if (bias.nonzero()) {
    columns_ = map_values(bias, first, count, array(), [](Index, int b) { return b; });
  } else if (need_row_sums_ || need_column_sums_) {
    columns_ = zeros();
  }
}

void Terms::set_rows(Range rows, const std::int32_t* row_sums) {
  row_sums_ = row_sums;
  if (minus_a_zeros_ == nullptr) return;
  const Product& p = task_.product;
  const std::int32_t* points =
      p.quantizes_rows ? task_.ranges.zero_point : p.plan->a_zero_point.from(task_.rows.begin).data;
  const int shift = a_shift_;
  for (Index i = rows.begin - task_.rows.begin, end = i + rows.size(); i < end; ++i)
    minus_a_zeros_[i] = -points[i] - shift;
}

Start Terms::at(Index row, Index column) const {
  Start start{};
  if (columns_ == nullptr) return start;
  const Index i = row - task_.rows.begin, j = column - task_.columns.begin;
  const auto add_product = [&](const std::int32_t* rows, const std::int32_t* columns) {
    start.row_factors[start.products] = rows + i;
    start.column_factors[start.products++] = columns + j;
  };
  start.columns = columns_ + j;
  if (minus_b_zeros_ != nullptr)
    add_product(row_sums_, minus_b_zeros_);
  else if (need_row_sums_)
    start.rows = row_sums_ + i;
  if (minus_a_zeros_ != nullptr) add_product(minus_a_zeros_, centered_sums_);
  return start;
}

// Tiles of no depth do just this.
void Terms::add_to(const Matrix& sums, bool transposed) const {
  if (columns_ == nullptr) return;
  MultiplyJob job{{},
                  {},
                  task_.rows.size(),
                  task_.columns.size(),
                  at(task_.rows.begin, task_.columns.begin),
                  sums.data,
                  sums.row_stride,
                  true,
                  false};
  if (transposed) {
    std::swap(job.rows, job.columns);
    std::swap(job.start.row_factors, job.start.column_factors);
    std::swap(job.start.rows, job.start.columns);
    if (job.start.columns == nullptr) job.start.columns = zeros();
  }
  task_.product.engine().gemm.multiply(job);
}

}  // namespace fastgemm
