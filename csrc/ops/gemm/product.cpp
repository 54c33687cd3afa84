// Cuts a product into tasks, and hands each to the path that blocking has chosen.
#include "ops/gemm/product.h"

#include <numeric>

#include "ops/gemm/paths.h"
#include "ops/gemm/rows.h"

namespace fastgemm {

Product Product::item(Index index) const {
  Product p = *this;
  p.to.first_sink_row = index * m;
  if (has_channel_groups) {
    p.panels += index;  // NOLINT(bugprone-pointer-arithmetic-on-polymorphic-object): a final class
    p.to.first_parameter = index * n;
  }
  for (int i = axis_count - 1; i >= 0; --i) {
    const Index at = i > 0 ? index % axes[i].size : index;
    if (i > 0) index /= axes[i].size;
    p.a.data += at * axes[i].a_stride;
    if (!b_is_packed) p.b.data += at * axes[i].b_stride;
    if (to.sink == nullptr) p.to.out.data += at * axes[i].out_stride;
  }
  return p;
}

Task::Task(const Product& product, Range rows, Range columns, Worker& worker)
    : product(product),
      rows(rows),
      columns(columns),
      worker(worker),
      scratch(worker.scratch),
      output(*product.kernel, *product.plan, product.depth.elements(), product.to, worker) {
  if (!product.quantizes_rows) return;
  ranges = take_ranges(rows.size(), scratch);
  output.row_scales = ranges.scale;
  output.first_scaled_row = rows.begin;
}

// A step that visits each of `count` blocks once, in a scattered order. A search of sorted scores
// then meets high ones early, and can reject most of the others.
static Index scattering_step(Index count) {
  Index step = count * 5 / 8;
  while (std::gcd(step, count) != 1) ++step;
  return step;
}

void run_product(const Product& p, Team team) {
  const Index items = p.batch_size();
  if (items == 0 || p.m == 0 || p.n == 0) return;
  const Blocking blocking = choose_blocking(p, team);
  team.threads = blocking.threads;
  if (blocking.path == Path::kTinyBatch) return run_tiny_batch(p, team);
  const auto run = [&](const Product& item, Range rows, Range columns, Worker& worker) {
    Task task(item, rows, columns, worker);
    switch (blocking.path) {
      case Path::kTiles: return run_tiles(task, blocking);
      case Path::kGrouped: return run_grouped(task, blocking);
      case Path::kHalfGemv: return run_half_gemv(task, blocking);
      default: return run_gemv(task, blocking);
    }
  };
  // A small product cannot afford the divisions below.
  if (blocking.task_rows >= p.m && blocking.task_columns >= p.n) {
    return for_each_task(team, items, [&](Index item, Worker& worker) {
      items == 1 ? run(p, {0, p.m}, {0, p.n}, worker)
                 : run(p.item(item), {0, p.m}, {0, p.n}, worker);
    });
  }
  const Index down = ceil_div(p.m, blocking.task_rows),
              across = ceil_div(p.n, blocking.task_columns);
  const Index step = p.to.sink != nullptr && across <= INT32_MAX ? scattering_step(across) : 1;
  for_each_task(team, items * down * across, [&](Index index, Worker& worker) {
    // Channel groups read the same pixels, so they go innermost. Other batches share nothing.
    const Index item = p.has_channel_groups ? index % items : index / (down * across);
    const Index place = p.has_channel_groups ? index / items : index % (down * across);
    const Index row = place % down * blocking.task_rows,
                column = place / down * step % across * blocking.task_columns;
    run(p.item(item), {row, std::min(row + blocking.task_rows, p.m)},
        {column, std::min(column + blocking.task_columns, p.n)}, worker);
  });
}

}  // namespace fastgemm
