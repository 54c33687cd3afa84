// The output stage on the user's own sums.
#include "ops/quantize/quantize.h"

namespace fastgemm {

Requantize::Requantize(const Kernel& kernel, const Plan& plan, const Array& sums)
    : kernel_(kernel),
      plan_(plan),
      sums_(sums.data),
      type_(sums.type),
      size_(sums.shape.product(0, sums.shape.ndim)),
      rows_(sums.shape.ndim > 1 ? sums.shape[sums.shape.ndim - 2] : 1),
      columns_(sums.shape.ndim > 0 ? sums.shape[sums.shape.ndim - 1] : 1) {}

void Requantize::run(const Team& team) {
  if (size_ == 0) return;
  const Index from = size_of(type_), to = size_of(plan_.stage.result);
  // Takes `count` rows of n sums from `first` on, whose per-row parameters repeat every m rows.
  const auto run_rows = [&](Index first, Index count, Index m, Index n) {
    const Index width = even_piece(n, 256, kMaxPanelColumns);
    const Matrix sums{sums_ + first * from, n * from, from}, out{out_ + first * to, n * to, to};
    for_each_block(
        team.sized_for(cycles()), count, 65536 / width, n, width,
        [&](Range rows, Range columns, Worker& worker) {
          for (Index top = rows.begin / m * m; top < rows.end; top += m) {
            const Range own{std::max<Index>(rows.begin - top, 0), std::min(rows.end - top, m)};
            Output(kernel_, plan_, 0, {out.from(top, 0)}, worker)
                .take_unbiased(own, columns, sums.from(top + own.begin, columns.begin), type_);
          }
          worker.did(64 * rows.size() * columns.size());
        });
  };
  // If no parameter runs along an axis, any shape will do, and the stage is fastest on short rows.
  const Index n = plan_.rows < 0 && plan_.columns < 0 ? std::min<Index>(size_, 256) : columns_,
              rows = size_ / n;
  run_rows(0, rows, plan_.rows < 0 ? rows : rows_, n);
  run_rows(rows * n, 1, 1, size_ % n);
}

}  // namespace fastgemm
