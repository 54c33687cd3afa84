// A long run of one channel is handled with that channel's scale. Where the channels alternate
// within a few elements, a table gives each element its own.
#include "ops/quantize/quantize.h"

#include "ops/gemm/rows.h"

namespace fastgemm {
namespace {

constexpr Index kTaskSize = 65536;
constexpr std::int32_t kInfinityBits = 0x7F800000;

bool alternates(const Channels& x) { return x.count > 1 && x.inner < 64; }

// Each channel is one row of each of `outer` matrices.
void measure_rows(const Kernel& kernel, const Channels& x, Range channels, const Ranges& found,
                  Worker& worker) {
  for (Index i = 0; i < x.outer; ++i) {
    const Matrix matrix{x.data + i * x.count * x.inner * 4, x.inner * 4, 4};
    for_each_piece({0, x.inner}, 2048, [&](Range k) {
      const Scratch::Scope scope(worker.scratch);
      const Index reach = align_up(k.size() * 4, kernel.vector_bytes);
      const Slice slice{0, 1, k.begin, k.size()};
      kernel.elementwise->measure_rows(
          matrix_rows(kernel, matrix, 4, x.count, channels, slice, reach, worker.scratch),
          channels.size(), found);
      worker.did(4 * channels.size() * k.size());
    });
  }
}

// Cuts x into rows that each hold every channel equally often, so that each column belongs to one
// channel. Then merges the ranges of each channel's columns.
void measure_columns(const Kernel& kernel, const Channels& x, Range channels, const Ranges& found,
                     Worker& worker) {
  const Index inner = x.count == 1 ? 1 : x.inner, count = channels.size();
  const Index stride =
      count < x.count ? x.count * inner : round_up(x.size() < 16384 ? 64 : 256, count * inner);
  const Index width = count < x.count ? count * inner : stride, rows = x.size() / stride;
  const bool is_one_row = x.size() == stride && inner > 1;
  const Ranges columns = width == count || is_one_row ? found : take_ranges(width, worker.scratch);
  Byte* first = x.data + channels.begin * inner * 4;
  const auto measure = [&](Range some, Index length) {
    kernel.elementwise->measure_columns(first + some.begin * stride * 4, stride * 4, some.size(),
                                        length, columns);
    worker.did(4 * some.size() * length);
  };
  // The bounds of the columns are float32 values too, so measuring them again merges them.
  const auto merge = [&](void* values) {
    Matrix turns{static_cast<Byte*>(values), count * 4, 4};
    if (inner > 1) turns.data = worker.scratch.take(width * 4);
    for (Index at = 0; inner > 1 && at < width; at += count * inner)
      kernel.elementwise->copy(4, inner, count, {static_cast<Byte*>(values) + at * 4, 4, inner * 4},
                               turns.from(at / count, 0));
    kernel.elementwise->measure_columns(turns.data, count * 4, width / count, count, found);
  };
  if (is_one_row) return merge(first);
  for_each_piece({0, rows}, 1024, [&](Range some) { measure(some, width); });
  measure({rows, rows + 1}, x.size() - rows * stride);
  if (width == count) return;
  merge(columns.highest);
  merge(columns.lowest);
}

void choose_scales(const Convert& op, const Team& team) {
  const Channels& x = op.x;
  const bool by_columns = x.count == 1 || alternates(x);
  const Index each = alternates(x) ? 2048 / std::max<Index>(x.inner, 1) : 256;
  for_each_block(team, x.count, each, 1, 1, [&](Range channels, Range, Worker& worker) {
    const Index count = channels.size();
    const Ranges found = take_ranges(count, worker.scratch);
    if (x.size() > 0)
      (by_columns ? measure_columns : measure_rows)(op.kernel, x, channels, found, worker);
    op.kernel.elementwise->choose_scales(count, found,
                                         op.symmetric ? ScaleRule::kSymmetric : ScaleRule::kFinite);
    std::copy_n(found.scale, count, op.scales + channels.begin);
    std::transform(found.zero_point, found.zero_point + count, op.zero_points + channels.begin,
                   [low = op.low](std::int32_t zero) { return zero + low; });
    worker.did(16 * count);
  });
}

// Calls action(job) for stretches of x whose parameters are all the same, or lie in a table.
template <class Action>
void for_each_stretch(const Convert& op, const Team& team, Action action) {
  const Channels& x = op.x;
  const Index from = size_of(x.type), to = x.type == Type::kFloat32 ? 1 : 4;
  if (x.size() == 0) return;
  if (!alternates(x)) {
    const Index length = x.count == 1 ? x.size() : x.inner;
    return for_each_block(team, x.size(), kTaskSize, 1, 1, [&](Range some, Range, Worker& worker) {
      Index channel = some.begin / length % x.count;
      for (Index at = some.begin, count = length - at % length; at < some.end;
           at += count, count = length) {
        action(QuantizeJob{x.data + at * from, std::min(count, some.end - at), op.scales + channel,
                           op.zero_points + channel, false, op.out + at * to});
        if (++channel == x.count) channel = 0;
      }
      worker.did(16 * kTaskSize);
    });
  }
  // A table covers some of the channels, or all of them for several turns.
  const Index width = std::min(x.count, 4096 / x.inner), period = x.count * x.inner;
  const Index turns =
      width < x.count ? 1 : ceil_div(std::min<Index>(x.size() / 16 + 1, 1024), period);
  for_each_block(team, x.outer, kTaskSize / (width * x.inner), x.count, width,
                 [&](Range outer, Range channels, Worker& worker) {
                   const Index length = channels.size() * x.inner;
                   const auto table_of = [&](const auto* values) {
                     auto* table =
                         worker.scratch.take<std::decay_t<decltype(*values)>>(turns * length);
                     op.kernel.elementwise->repeat(4, values + channels.begin, channels.size(),
                                                   x.inner, table);
                     for (Index i = length; i < turns * length; ++i) table[i] = table[i - length];
                     return table;
                   };
                   const float* scales = table_of(op.scales);
                   const std::int32_t* zero_points = table_of(op.zero_points);
                   for_each_piece(outer, turns, [&](Range some) {
                     const Index at = some.begin * period + channels.begin * x.inner;
                     action(QuantizeJob{x.data + at * from, some.size() * length, scales,
                                        zero_points, true, op.out + at * to});
                   });
                   worker.did(16 * outer.size() * length);
                 });
}

}  // namespace

Channels::Channels(const Array& x, int axis)
    : data(x.data),
      type(x.type),
      outer(x.shape.product(0, axis)),
      count(axis < 0 ? 1 : x.shape[axis]),
      inner(x.shape.product(axis + 1, x.shape.ndim)) {}

void Convert::run(const Team& all) {
  const Team team = all.sized_for(cycles() / 2);
  const Elementwise& ops = *kernel.elementwise;
  if (x.type != Type::kFloat32)
    return for_each_stretch(*this, team,
                            [&](const QuantizeJob& job) { ops.dequantize(job, x.type); });
  if (measures) choose_scales(*this, team);
  std::atomic<bool> valid{true};
  for_each_stretch(*this, team, [&](const QuantizeJob& job) {
    const std::int32_t largest =
        ops.quantize(job, low + (measures && symmetric ? 1 : 0), low + 255);
    if (largest > kInfinityBits - (measures ? 1 : 0)) valid = false;
  });
  is_valid = valid;
}

}  // namespace fastgemm
