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
  // Axes that no parameter runs along are merged.
  const Index n = plan_.rows < 0 && plan_.columns < 0 ? size_ : columns_,
              m = plan_.rows < 0 ? size_ / n : rows_;
  const Index from = size_of(type_), to = size_of(plan_.stage.result),
              width = even_piece(n, 2048, kMaxPanelColumns);
  for_each_block(
      team.sized_for(cycles()), size_ / n, 65536 / width, n, width,
      [&](Range rows, Range columns, Worker& worker) {
        Output output(kernel_, plan_, 0, {{out_, n * to, to}}, worker);
        for (Index first = rows.begin / m * m; first < rows.end; first += m) {
          const Range own{std::max<Index>(rows.begin - first, 0), std::min(rows.end - first, m)};
          output.to.out.data = out_ + first * n * to;
          output.take_unbiased(own, columns,
                               Matrix{sums_, n * from, from}.from(first + own.begin, columns.begin),
                               type_);
        }
        worker.did(64 * rows.size() * columns.size());
      });
}

}  // namespace fastgemm
