// Sums that fit int32 go through the kernel's vector stage, and any others through wide_sums.h.
#include "output/output.h"

#include "output/wide_sums.h"

namespace fastgemm {

Output::Output(const Kernel& kernel, const Plan& plan, Index depth, const Destination& to,
               Worker& worker)
    : to(to), kernel_(kernel), plan_(plan), worker_(worker), kind_(plan.stage_for(depth)) {
  const Index size = size_of(kind_.result);
  stage_ = size < 8 ? kernel.elementwise->choose_stage(kind_) : nullptr;
  sums_are_results_ = kind_.scaling == Scaling::kNone && !kind_.clamps && size == 4;
  is_dense_ = to.sink == nullptr && to.out.column_stride == size;
  is_wide_ = plan.is_wide(depth);
}

Strip<float> Output::row_scales_from(Index row) const {
  if (row_scales == nullptr) return plan_.f32.row_scale.from(row);
  return {row_scales + (row - first_scaled_row), 1};
}

// Calls write(rows, target) to put results in `out`, or in scratch on their way elsewhere.
template <class Write>
void Output::deliver(Range rows, Range columns, Write write) const {
  if (is_dense_) return write(rows, to.out.from(rows.begin, columns.begin));
  const Scratch::Scope scope(worker_.scratch);
  const Index size = size_of(kind_.result), stride = align_up(columns.size() * size, 64);
  constexpr Index kRows = 64;
  const Matrix results{worker_.scratch.take(std::min(rows.size(), kRows) * stride), stride, size};
  for_each_piece(rows, kRows, [&](Range some) {
    write(some, results);
    if (to.sink != nullptr)
      to.sink->offer({to.first_sink_row + some.begin, to.first_sink_row + some.end}, columns,
                     results, worker_);
    else
      kernel_.elementwise->copy(size, some.size(), columns.size(), results,
                                to.out.from(some.begin, columns.begin));
  });
}

StageJob Output::stage_job(Range rows, Range columns, const Matrix& sums,
                           const Matrix& target) const {
  const Index j = to.first_parameter + columns.begin;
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
          plan_.f32.scale.from(j),
          plan_.f32.offset.from(j),
          row_scales_from(rows.begin),
          plan_.zero_point,
          bound(plan_.low),
          bound(plan_.high),
          plan_.f32.low,
          plan_.f32.high};
}

void Output::run_stage(Range rows, Range columns, const Matrix& sums, const Matrix& target) const {
  if (stage_ != nullptr) return stage_(stage_job(rows, columns, sums, target));
  widen(plan_, rows, {to.first_parameter + columns.begin, to.first_parameter + columns.end}, sums,
        target, no_bias());
}

void Output::take(Range rows, Range columns, const Matrix& sums) const {
  if (totals_.sums.data != nullptr) {
    const Matrix totals =
        totals_.sums.from(rows.begin - totals_.first_row, columns.begin - totals_.first_column);
    for (Index i = 0; i < rows.size(); ++i) {
      const auto* from = reinterpret_cast<const std::int32_t*>(sums.at(i, 0));
      auto* total = reinterpret_cast<std::int64_t*>(totals.at(i, 0));
      for (Index j = 0, count = columns.size(); j < count; ++j) total[j] += from[j];
    }
  } else if (is_wide_) {
    take_unbiased(rows, columns, sums, Type::kInt32);
  } else if (to.sink != nullptr && sums_are_results_) {
    to.sink->offer({to.first_sink_row + rows.begin, to.first_sink_row + rows.end}, columns, sums,
                   worker_);
  } else {
    deliver(rows, columns, [&](Range some, const Matrix& target) {
      run_stage(some, columns, sums.from(some.begin - rows.begin, 0), target);
    });
  }
}

void Output::take_unbiased(Range rows, Range columns, const Matrix& sums, Type type) const {
  const Scratch::Scope scope(worker_.scratch);
  const Index count = columns.size(), first = to.first_parameter + columns.begin;
  const Index height = std::max<Index>(4096 / count, 1);
  auto* totals = worker_.scratch.take<std::int32_t>(height * count);
  auto* overflows = worker_.scratch.take<std::int32_t>(count);
  for_each_piece(rows, height, [&](Range piece) {
    deliver(piece, columns, [&](Range some, const Matrix& target) {
      const Matrix from = sums.from(some.begin - rows.begin, 0);
      if (stage_ == nullptr && type == Type::kInt32)
        return widen(plan_, some, {first, first + count}, from, target, plan_.bias);
      const bool all_fit =
          kernel_.elementwise->add_bias({from, type, some.size(), count, plan_.bias.from(first),
                                         plan_.saturates_in_int32, totals, overflows});
      run_stage(some, columns, {reinterpret_cast<Byte*>(totals), count * 4}, target);
      for (Index j = 0; !all_fit && j < count; ++j) {
        if (overflows[j] != 0)
          finish_wide_column(plan_, some, first + j, row_scales_from(some.begin), type,
                             {from.data + j * size_of(type), from.row_stride}, target.from(0, j));
      }
    });
  });
}

}  // namespace fastgemm
