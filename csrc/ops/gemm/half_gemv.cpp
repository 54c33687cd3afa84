// The path of a few rows against 16-bit float weights. More rows go to tiles, on widened panels.
#include "ops/gemm/paths.h"
#include "ops/gemm/rows.h"
#include "weights/half.h"

namespace fastgemm {

void run_half_gemv(Task& task, const Blocking& blocking) {
  const Product& p = task.product;
  const GemmKernel& gemm = p.engine().gemm;
  const Range rows = task.rows, columns = task.columns;
  const Index pitch = align_up(columns.size(), kMaxPanelColumns);
  auto* sums = task.scratch.take<float>(rows.size() * pitch);
  const Strip<std::int32_t> bias = p.plan->bias.from(columns.begin);
  for (Index i = 0; i < rows.size(); ++i) {
    for (Index j = 0; j < pitch; j += kMaxPanelColumns)
      std::memcpy(sums + i * pitch + j, bias.data + j * bias.step, kMaxPanelColumns * 4);
  }
  const Matrix x = p.a.column_stride == 4
                       ? p.a.from(rows.begin, 0)
                       : copy_rows(*p.kernel, p.a, 4, rows, p.depth, task.scratch);
  for (Index j = 0; j < columns.size(); j += gemm.panel_columns) {
    for_each_piece({0, p.depth.length}, blocking.block_depth, [&](Range k) {
      gemm.multiply_half_panel({x.at(0, k.begin), x.row_stride, rows.size(), k.size(),
                                p.halves->number, p.halves->at(k.begin, columns.begin + j),
                                reinterpret_cast<Byte*>(sums + j), pitch * 4});
      task.worker.did(16 * k.size() * gemm.panel_columns);
    });
  }
  task.output.take(rows, columns, {reinterpret_cast<Byte*>(sums), pitch * 4, 4});
}

}  // namespace fastgemm
