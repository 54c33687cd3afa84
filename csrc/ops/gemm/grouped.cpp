// The path of weights in scale groups. A block of rows is quantized once, and meets every panel.
#include "ops/gemm/paths.h"
#include "ops/gemm/rows.h"

namespace fastgemm {

void run_grouped(Task& task, const Blocking& blocking) {
  const Product& p = task.product;
  const GroupedKernel& kernel = *p.kernel->grouped;
  const Index depth = p.depth.length;
  // Each call of the kernel is short enough for Ctrl-C, and its sums fit L2.
  constexpr Index kColumns = 256;
  for_each_piece(task.rows, even_piece(task.rows.size(), blocking.block_rows, 4), [&](Range rows) {
    const Scratch::Scope scope(task.scratch);
    const Matrix x = p.a.column_stride == 4
                         ? p.a.from(rows.begin, 0)
                         : copy_rows(*p.kernel, p.a, 4, rows, p.depth, task.scratch);
    Byte* inputs = task.scratch.take(kernel.inputs_bytes(*p.grouped, rows.size()));
    kernel.quantize(*p.grouped, x, rows.size(), depth, inputs);
    Byte* totals = task.scratch.take((rows.size() + 1) * kernel.panel_columns * 4);
    const bool direct = task.output.holds_sums();
    const Index stride = odd_stride(kColumns * 4);
    const Matrix block{direct ? nullptr : task.scratch.take(rows.size() * stride), stride, 4};
    for_each_piece(task.columns, kColumns, [&](Range columns) {
      const Matrix sums = direct ? p.to.out.from(rows.begin, columns.begin) : block;
      kernel.multiply(*p.grouped,
                      {inputs, rows.size(), columns.begin, columns.size(),
                       p.plan->bias.from(columns.begin), totals, sums.data, sums.row_stride});
      if (!direct) task.output.take(rows, columns, sums);
      task.worker.did(rows.size() * columns.size() * (depth + 16));
    });
  });
}

}  // namespace fastgemm
