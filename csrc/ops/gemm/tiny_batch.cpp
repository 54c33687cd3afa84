// Long batches of very small matrices. Their elements are regrouped as [element][item], so that the
// innermost loop runs across the items. It computes in float32, which holds 8-bit sums of such a
// small depth exactly.
#include "ops/gemm/paths.h"

namespace fastgemm {
namespace {

constexpr Index kItems = 64;
using Lanes = float[kItems];

// target[i * columns + j][item] = x[item][i][j] - zero_point[j]
template <class T>
void regroup(const Matrix& x, Index item_stride, Index items, Index rows, Index columns,
             const PerIndex<std::int32_t>& zero_point, Lanes* target) {
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j, ++target) {
      const Byte* source = x.at(i, j);
      const std::int32_t zero = zero_point[j];
#pragma GCC unroll 4
      for (Index item = 0; item < items; ++item) {
        T value;
        std::memcpy(&value, source + item * item_stride, sizeof value);
        (*target)[item] = static_cast<float>(value - zero);
      }
      std::fill(*target + items, *target + kItems, 0);
    }
  }
}

auto regroup_for(Type type) {
  return type == Type::kUint8  ? regroup<std::uint8_t>
         : type == Type::kInt8 ? regroup<std::int8_t>
                               : regroup<float>;
}

void run_items(const Product& p, const BatchAxis& axis, Index items, Worker& worker) {
  const Plan& plan = *p.plan;
  const Index m = p.m, n = p.n, depth = p.depth.length;
  Lanes *a = worker.scratch.take<Lanes>(m * depth), *b = worker.scratch.take<Lanes>(depth * n);
  regroup_for(p.a_type)(p.a, axis.a_stride, items, m, depth, plan.a_zero_point, a);
  regroup_for(p.b_type)(p.b, axis.b_stride, items, depth, n, plan.b_zero_point, b);
  Output output(*p.kernel, plan, depth, p.to, worker);
  const bool direct = output.holds_sums();
  const Matrix block{worker.scratch.take(items * m * n * 4), n * 4, 4};
  const Matrix sums = direct ? p.to.out : block;
  for (Index i = 0; i < m; ++i) {
    for (Index j = 0; j < n; ++j) {
      Lanes sum = {};
      for (Index k = 0; k < depth; ++k) {
        for (Index item = 0; item < kItems; ++item)
          sum[item] += a[i * depth + k][item] * b[k * n + j][item];
      }
      std::int32_t biased[kItems], bias = plan.is_wide(depth) ? 0 : plan.bias[j];
      if (plan.integer_sums) {
        for (Index item = 0; item < kItems; ++item)
          biased[item] = static_cast<std::int32_t>(sum[item]) + bias;
      } else {
        float offset = 0;
        std::memcpy(&offset, &bias, sizeof bias);
        for (float& x : sum) x += offset;
        std::memcpy(biased, sum, sizeof sum);
      }
      p.kernel->elementwise->copy(4, 1, items, {reinterpret_cast<Byte*>(biased), 0, 4},
                                  {sums.at(i, j), 0, direct ? axis.out_stride : m * n * 4});
    }
  }
  // If the results of all the items are evenly spaced rows, the stage takes them as one matrix.
  if (m == 1) output.to.out.row_stride = axis.out_stride;
  const Index together =
      p.to.sink != nullptr || axis.out_stride == m * output.to.out.row_stride ? items : 1;
  for (Index item = 0; !direct && item < items; item += together) {
    if (item > 0) output.to.out.data += axis.out_stride;
    output.take({0, together * m}, {0, n}, block.from(item * m, 0));
  }
  worker.did(1024 * items);
}

}  // namespace

void run_tiny_batch(const Product& p, const Team& team) {
  const BatchAxis& axis = p.axes[p.axis_count - 1];
  for_each_block(team, axis.size, kItems, p.batch_size() / axis.size, 1,
                 [&](Range items, Range outer, Worker& worker) {
                   run_items(p.item(outer.begin * axis.size + items.begin), axis, items.size(),
                             worker);
                 });
}

}  // namespace fastgemm
