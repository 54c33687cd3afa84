#include "driver/terms.h"

#include "driver/blocking.h"
#include "driver/packed.h"

namespace fastgemm {
namespace {

// target[i] = function(i, values[first + i]), in a form that vectorizes for either kind of values.
template <class Function>
std::int32_t* map_values(const PerIndex<std::int32_t>& values, Index first, Index count,
                         std::int32_t* __restrict target, Function function) {
  const std::int32_t* data = values.from(first).data;
  if (values.varies()) {
    for (Index i = 0; i < count; ++i) target[i] = function(i, data[i]);
  } else {
    for (Index i = 0, value = *data; i < count; ++i)
      target[i] = function(i, static_cast<std::int32_t>(value));
  }
  return target;
}

}  // namespace

const std::int32_t* zeros() {
  static std::int32_t values[kMaxSkinnyColumns + 2 * kMaxPanelColumns];
  return values;
}

Terms::Terms(const Task& task, int a_shift, int b_shift)
    : task_(task), a_shift_(a_shift), b_shift_(b_shift) {
  const Product& p = task.product;
  if (p.depth.elements() == 0) return;
  const Plan& plan = *p.plan;
  a_varies_ = p.quantizes_rows || plan.a_zero_point.varies();
  need_column_sums_ = a_varies_ || plan.a_zero_point[0] + a_shift != 0;
  // For one row, wide tiles multiply faster than the driver's pass over the columns would.
  a_varies_ |= need_column_sums_ && p.m == 1 && p.kernel->vector_bytes > 16;
  need_row_sums_ = plan.b_zero_point.varies() || plan.b_zero_point[0] + b_shift != 0;
  if (a_varies_) minus_a_zeros_ = task.scratch.take<std::int32_t>(task.rows.size());
  if (plan.b_zero_point.varies())
    minus_b_zeros_ = task.scratch.take<std::int32_t>(task.columns.size());
  else
    row_factor_ = -plan.b_zero_point[0] - b_shift;
}

Index Terms::spare_column() const {
  return align_up(task_.columns.size(), task_.product.kernel->vector_bytes / 4) - 1;
}

bool Terms::use_spare_lane() {
  const Engine& engine = task_.product.engine();
  in_spare_lane_ = engine.spare_lane && need_row_sums_ && minus_b_zeros_ == nullptr && !a_varies_ &&
                   spare_column() >= task_.columns.size() && spare_column() < engine.panel_columns;
  return in_spare_lane_;
}

void Terms::fill_spare_lane(Byte* panel, Index depth) const {
  if (!in_spare_lane_) return;
  const auto zero = static_cast<Byte>(-row_factor_);
  const Index stride = group_stride(task_.product.engine());
  Byte* group = panel + 4 * spare_column();
  for (; depth >= 4; depth -= 4, group += stride) std::memset(group, zero, 4);
  for (Index k = 0; k < depth; ++k) group[k] = zero;
}

void Terms::set_columns(const std::int32_t* column_sums, Index depth) {
  const Product& p = task_.product;
  const Plan& plan = *p.plan;
  const Index first = p.first_parameter() + task_.columns.begin, count = task_.columns.size();
  const auto array = [&] { return task_.scratch.take<std::int32_t>(count); };
  const int shift = b_shift_, k = static_cast<int>(depth);
  if (minus_b_zeros_ != nullptr)
    map_values(plan.b_zero_point, first, count, minus_b_zeros_,
               [=](Index, int zero) { return -zero - shift; });
  centered_sums_ = column_sums;
  // With two scalar zero points, one pass over the columns will do.
  const bool both_scalar = !a_varies_ && minus_b_zeros_ == nullptr;
  if (need_column_sums_ && need_row_sums_ && !both_scalar) {
    centered_sums_ = map_values(plan.b_zero_point, first, count, array(), [=](Index j, int zero) {
      return column_sums[j] - k * (zero + shift);
    });
  }
  // The bias of a wide product is added in 64 bits.
  static const PerIndex<std::int32_t> no_bias;
  const PerIndex<std::int32_t>& bias = p.is_wide() ? no_bias : plan.bias;
  if (need_column_sums_ && !a_varies_) {
    const int zero = plan.a_zero_point[0] + a_shift_,
              constant = both_scalar ? zero * k * -row_factor_ : 0;
    columns_ = map_values(bias, first, count, array(), [=, sums = centered_sums_](Index j, int b) {
      return b + constant - zero * sums[j];
    });
  } else if (bias.varies()) {
    columns_ = bias.from(first).data;
  } else if (bias.nonzero()) {
    columns_ = std::fill_n(array(), count, bias[0]) - count;
  } else if (need_row_sums_ || a_varies_) {
    columns_ = zeros();
  }
  if (in_spare_lane_) {
    std::int32_t* copy = array();
    std::copy_n(columns_, count, copy);
    copy[spare_column()] = 0;
    columns_ = copy;
  }
}

void Terms::set_rows(Range rows, const std::int32_t* row_sums) {
  const Plan& plan = *task_.product.plan;
  const Range local{rows.begin - task_.rows.begin, rows.end - task_.rows.begin};
  row_sums_ = row_sums;
  if (a_varies_) {
    const std::int32_t* points = task_.product.quantizes_rows
                                     ? task_.scales.zero_point
                                     : plan.a_zero_point.from(task_.rows.begin).data;
    const int shift = a_shift_;
    for (Index i = local.begin; i < local.end; ++i) minus_a_zeros_[i] = -points[i] - shift;
  }
}

Start Terms::at(Index row, Index column) const {
  Start start{};
  start.from_spare_lane = in_spare_lane_;
  if (columns_ == nullptr) return start;
  const Index i = row - task_.rows.begin, j = column - task_.columns.begin;
  const auto add_product = [&](const std::int32_t* rows, const std::int32_t* columns) {
    start.row_factors[start.products] = rows + i;
    start.column_factors[start.products++] = columns + j;
  };
  start.columns = columns_ + j;
  if (minus_b_zeros_ != nullptr)
    add_product(row_sums_, minus_b_zeros_);
  else if (need_row_sums())
    start.rows = row_sums_ + i;
  if (a_varies_) add_product(minus_a_zeros_, centered_sums_);
  return start;
}

// Tiles of no depth do just this.
void Terms::add_to(Range rows, Range columns, Byte* sums, Index stride) const {
  if (columns_ == nullptr) return;
  task_.product.engine().multiply({{},
                                   {},
                                   rows.size(),
                                   columns.size(),
                                   at(rows.begin, columns.begin),
                                   sums,
                                   stride,
                                   true,
                                   false});
}

void Terms::add_to_column(Index column, Byte* sums) const {
  const Start start = at(task_.rows.begin, column);
  if (start.columns == nullptr) return;
  const Index count = task_.rows.size();
  const auto add = [count](auto* __restrict target, auto term) {
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) target[i] += term(i);
  };
  if (task_.product.is_real()) {
    float bias = 0;
    std::memcpy(&bias, start.columns, sizeof bias);
    return add(reinterpret_cast<float*>(sums), [=](Index) { return bias; });
  }
  auto* integers = reinterpret_cast<std::int32_t*>(sums);
  const std::int32_t* terms = start.rows != nullptr ? start.rows : zeros();
  add(integers, [terms, first = columns_[column]](Index i) { return first + terms[i]; });
  for (int p = 0; p < start.products; ++p) {
    add(integers, [rows = start.row_factors[p], factor = *start.column_factors[p]](Index i) {
      return rows[i] * factor;
    });
  }
}

}  // namespace fastgemm
