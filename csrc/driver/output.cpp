#include "driver/output.h"

#include "driver/blocking.h"
#include "driver/topk.h"
#include "driver/wide_stage.h"

namespace fastgemm {

Output::Output(const Task& task) : task_(task), plan_(*task.product.plan), needs_(plan_.needs) {
  const Product& p = task.product;
  // Sums of no depth are the user's own.
  const auto depth = static_cast<float>(p.depth.elements());
  needs_.largest =
      plan_.largest_scale * (depth > 0 ? 255 * 255 * depth + plan_.largest_bias : 0x1p31F);
  stage_ = p.kernel->elementwise->choose_stage(plan_.scaling, plan_.result, needs_);
  sums_are_results_ =
      plan_.scaling == Scaling::kNone && !plan_.needs.clamp && size_of(plan_.result) == 4;
  dense_ = p.top == nullptr && p.out.column_stride == size_of(plan_.result);
  is_wide_ = p.is_wide();
  holds_sums_ = sums_are_results_ && dense_ && !is_wide_;
}

Strip<float> Output::row_scales(Index row) const {
  if (!task_.product.quantizes_rows) return plan_.singles.row_scale.from(row);
  return {task_.scales.scale + (row - task_.rows.begin), 1};
}

// Calls write(rows, target, stride) to put results in `out`, or in scratch on their way elsewhere.
template <class Write>
void Output::deliver(Range rows, Range columns, Write write) const {
  const Product& p = task_.product;
  if (dense_) return write(rows, p.out.at(rows.begin, columns.begin), p.out.row_stride);
  const Scratch::Scope scope(task_.scratch);
  const Index size = size_of(plan_.result), stride = align_up(columns.size() * size, 64);
  constexpr Index kRows = 64;
  const Matrix results{task_.scratch.take(std::min(rows.size(), kRows) * stride), stride, size};
  for_each_piece(rows, kRows, [&](Range some) {
    write(some, results.data, stride);
    if (p.top != nullptr)
      p.top->offer(task_, some, columns, results.data, stride);
    else
      copy_matrix(*p.kernel, size, some.size(), columns.size(), results,
                  p.out.from(some.begin, columns.begin));
  });
}

StageJob Output::stage_job(Range rows, Range columns, const Matrix& sums,
                           const Matrix& target) const {
  const Index j = task_.product.first_parameter() + columns.begin;
  const RealParameters<float>& real = plan_.singles;
  const auto bound = [](std::int64_t x) {
    return static_cast<std::int32_t>(std::clamp<std::int64_t>(x, INT32_MIN, INT32_MAX));
  };
  return {sums.data,
          sums.row_stride,
          rows.size(),
          columns.size(),
          target.data,
          target.row_stride,
          plan_.narrow.multiplier.from(j),
          plan_.narrow.shift.from(j),
          real.scale.from(j),
          real.offset.from(j),
          row_scales(rows.begin),
          plan_.zero_point,
          bound(plan_.low),
          bound(plan_.high),
          real.low,
          real.high};
}

void Output::run_stage(Range rows, Range columns, const Matrix& sums, const Matrix& target) const {
  if (stage_ != nullptr) return stage_(stage_job(rows, columns, sums, target));
  const Index j = task_.product.first_parameter() + columns.begin;
  const RealParameters<double>& real = plan_.doubles;
  task_.product.kernel->elementwise->widen(
      {sums.data, sums.row_stride, rows.size(), columns.size(), target.data, target.row_stride,
       plan_.result, real.scale.from(j), real.offset.from(j), real.row_scale.from(rows.begin),
       plan_.low, plan_.high, real.low, real.high});
}

FusedMultiply Output::fused_multiply() const {
  const Product& p = task_.product;
  return dense_ && !p.is_real() && !is_wide_
             ? p.engine().choose_fused(plan_.scaling, plan_.result, needs_)
             : nullptr;
}

FusedDepthwise Output::fused_depthwise() const {
  const auto choose = task_.product.engine().choose_depthwise_3x3;
  return choose != nullptr ? choose(plan_.scaling, plan_.result, needs_) : nullptr;
}

void Output::deliver_narrow(Range rows, Range columns, Byte* sums, Index stride) const {
  const Product& p = task_.product;
  if (p.top != nullptr && sums_are_results_)
    return p.top->offer(task_, rows, columns, sums, stride);
  deliver(rows, columns, [&](Range some, Byte* target, Index target_stride) {
    run_stage(some, columns, {sums + (some.begin - rows.begin) * stride, stride},
              {target, target_stride});
  });
}

void Output::take_columns(const Matrix& sums) const {
  const Product& p = task_.product;
  const Range rows = task_.rows;
  // One column of like rows is as good as one row.
  if (p.n == 1 && p.top == nullptr && p.out.row_stride == size_of(plan_.result) && !is_wide_ &&
      plan_.rows < 0 && !p.quantizes_rows) {
    return run_stage({0, 1}, {0, rows.size()}, sums, p.out.from(rows.begin, 0));
  }
  constexpr Index kRows = 64;
  const Matrix block{task_.scratch.take(kRows * p.n * 4), p.n * 4, 4};
  for_each_piece(rows, kRows, [&](Range some) {
    for (Index j = 0; j < p.n; ++j)
      copy_matrix(*p.kernel, 4, 1, some.size(), sums.from(j, some.begin - rows.begin),
                  block.transposed().from(j, 0));
    take(some, task_.columns, block.data, block.row_stride);
  });
}

void Output::take(Range rows, Range columns, Byte* sums, Index stride) const {
  if (!is_wide_) return deliver_narrow(rows, columns, sums, stride);
  if (wide_ == nullptr) return take_unbiased(rows, columns, {sums, stride}, Type::kInt32);
  for (Index i = 0; i < rows.size(); ++i) {
    const auto* from = reinterpret_cast<const std::int32_t*>(sums + i * stride);
    std::int64_t* to = wide_ + (rows.begin - task_.rows.begin + i) * task_.columns.size() +
                       (columns.begin - task_.columns.begin);
    for (Index j = 0, count = columns.size(); j < count; ++j) to[j] += from[j];
  }
}

void Output::take_unbiased(Range rows, Range columns, const Matrix& sums, Type type) const {
  const Scratch::Scope scope(task_.scratch);
  const Index count = columns.size(), j = task_.product.first_parameter() + columns.begin;
  const Index height = std::max<Index>(4096 / count, 1);
  auto* totals = task_.scratch.take<std::int32_t>(height * count);
  const auto row_of = [&](Index row) { return sums.at(row - rows.begin, 0); };
  for_each_piece(rows, height, [&](Range some) {
    if (task_.product.kernel->elementwise->add_bias({row_of(some.begin), sums.row_stride, type,
                                                     some.size(), count, plan_.bias.from(j),
                                                     plan_.saturates_in_int32, totals}))
      return deliver_narrow(some, columns, reinterpret_cast<Byte*>(totals), count * 4);
    deliver(some, columns, [&](Range part, Byte* target, Index target_stride) {
      for (Index row = part.begin; row < part.end; ++row, target += target_stride)
        finish_wide_row(plan_, row_of(row), type, row, *row_scales(row).data, j, count, target);
    });
  });
}

void requantize(const Product& p, const Matrix& sums, Type sum_type, Team team) {
  if (p.m == 0 || p.n == 0) return;
  const Index width = even_piece(p.n, 2048, kMaxPanelColumns),
              height = std::max<Index>(65536 / width, 1);
  const Index across = ceil_div(p.n, width);
  team.threads = useful_threads(static_cast<double>(p.m * p.n), team.threads);
  for_each_task(team, ceil_div(p.m, height) * across, [&](Index index, Worker& worker) {
    const Index row = index / across * height, column = index % across * width;
    const Task task(p, {row, std::min(row + height, p.m)}, {column, std::min(column + width, p.n)},
                    worker);
    Output(task).take_unbiased(task.rows, task.columns, sums.from(row, column), sum_type);
    worker.did(16 * width * height);
  });
}

}  // namespace fastgemm
