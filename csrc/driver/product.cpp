#include "driver/product.h"

#include "driver/blocking.h"
#include "driver/packed.h"
#include "driver/paths.h"
#include "driver/rows.h"

namespace fastgemm {
namespace {

Product item_of(Product product, Index item) {
  product.item = item;
  if (product.grouped) product.packed += item;
  for (int i = product.axis_count - 1; i >= 0; --i) {
    const BatchAxis& axis = product.axes[i];
    const Index at = item % axis.size;
    item /= axis.size;
    product.a.data += at * axis.a_stride;
    product.b.data += at * axis.b_stride;
    product.out.data += at * axis.out_stride;
  }
  return product;
}

Product part_of(Product product, Range columns) {
  product.n = columns.size();
  product.first_column = columns.begin;
  product.b = product.b.from(0, columns.begin);
  product.out = product.out.from(0, columns.begin);
  return product;
}

}  // namespace

Task::Task(const Product& product, Range rows, Range columns, Worker& worker)
    : product(product), rows(rows), columns(columns), worker(worker), scratch(worker.scratch) {
  if (product.quantizes_rows) scales = take_row_scales(rows.size(), scratch);
}

void run(const Product& product, Team team) {
  const Index items = product.batch_size();
  if (items == 0 || product.m == 0 || product.n == 0) return;
  if (const Index spare = spare_columns(product); spare != 0) {
    run(part_of(product, {0, product.n - spare}), team);
    return run(part_of(product, {product.n - spare, product.n}), team);
  }
  const Blocking blocking = choose_blocking(product, team.threads);
  const auto path = blocking.path == Path::kTiles ? run_tiles : run_skinny;
  team.threads = blocking.threads;
  if (items == 1 && blocking.task_rows >= product.m && blocking.task_columns >= product.n) {
    return for_each_task(team, 1, [&](Index /*index*/, Worker& worker) {
      path(Task(product, {0, product.m}, {0, product.n}, worker), blocking);
    });
  }
  const Index down = ceil_div(product.m, blocking.task_rows),
              across = ceil_div(product.n, blocking.task_columns);
  for_each_task(team, items * down * across, [&](Index index, Worker& worker) {
    // Groups read the same pixels, so they go innermost; other batches share nothing.
    const Index item = product.grouped ? index % items : index / (down * across);
    const Index place = product.grouped ? index / items : index % (down * across);
    const Index row = place % down * blocking.task_rows,
                column = place / down * blocking.task_columns;
    const Range rows{row, std::min(row + blocking.task_rows, product.m)};
    const Range columns{column, std::min(column + blocking.task_columns, product.n)};
    path(Task(item_of(product, item), rows, columns, worker), blocking);
  });
}

}  // namespace fastgemm
