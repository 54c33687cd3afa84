#include "driver/quantize.h"

#include <atomic>

#include "driver/blocking.h"
#include "driver/rows.h"

namespace fastgemm {
namespace {

// Whether the channels take turns too quickly to be handled one at a time.
bool alternates(const Channels& x) {
  return x.count > 1 && (x.inner == 1 || (x.inner < 64 && x.count * x.inner < 65536));
}

// Calls action(i, channel) for each of `length` elements, where `count` channels take turns.
template <class Action>
void for_each_turn(Index length, Index count, Index inner, Action action) {
  for (Index i = 0; i < length;) {
    for (Index channel = 0; channel < count; ++channel) {
      for (const Index end = i + inner; i < end; ++i) action(i, channel);
    }
  }
}

// Each channel is one row of each of `outer` matrices.
void measure_rows(const Kernel& kernel, const Channels& x, Range channels, RowScales found,
                  Worker& worker) {
  for (Index i = 0; i < x.outer; ++i) {
    const Matrix matrix{x.data + i * x.count * x.inner * 4, x.inner * 4, 4};
    for_each_piece({0, x.inner}, 2048, [&](Range k) {
      const Scratch::Scope scope(worker.scratch);
      const Index reach = align_up(k.size() * 4, kernel.vector_bytes);
      kernel.elementwise->measure_rows(
          matrix_rows(kernel, matrix, 4, x.count, channels, {0, 1, k.begin, k.size()}, reach,
                      worker.scratch),
          channels.size(), found);
      worker.did(4 * channels.size() * k.size());
    });
  }
}

// Cuts x into rows of whole turns, so that each column belongs to one channel.
void measure_columns(const Kernel& kernel, const Channels& x, Range channels, RowScales found,
                     Worker& worker) {
  const Index inner = x.count == 1 ? 1 : x.inner,
              stride = round_up(x.size() < 16384 ? 64 : 256, x.count * inner);
  const Index width = channels.size() == x.count ? stride : channels.size() * inner,
              rows = x.size() / stride;
  const RowScales columns =
      width == channels.size() ? found : take_row_scales(width, worker.scratch);
  const auto measure = [&](Range some, Index count) {
    kernel.elementwise->measure_columns(x.data + (some.begin * stride + channels.begin * inner) * 4,
                                        stride * 4, some.size(), count, columns);
    worker.did(4 * some.size() * count);
  };
  for_each_piece({0, rows}, 1024, [&](Range some) { measure(some, width); });
  measure({rows, rows + 1}, x.size() - rows * stride);
  if (width == channels.size()) return;
  const auto merge = [&](Index i, Index channel) {
    found.highest[channel] = std::max(found.highest[channel], columns.highest[i]);
    found.lowest[channel] = static_cast<std::int32_t>(
        std::max<std::uint32_t>(found.lowest[channel], columns.lowest[i]));
  };
  for_each_turn(width, channels.size(), inner, merge);
}

// Calls action(job) for stretches of x whose parameters lie side by side, or are all the same.
template <class Action>
void for_each_stretch(const Channels& x, const float* scales, const std::int32_t* zero_points,
                      Byte* out, Index out_bytes, Team team, Action action) {
  const Index size = x.size();
  if (size == 0) return;
  const bool tabled = alternates(x);
  const Index period = tabled ? round_up(std::min<Index>(size / 16 + 1, 1024), x.count * x.inner)
                              : (x.count > 1 ? x.inner : size);
  Scratch& scratch = Scratch::of_this_thread();
  const Scratch::Scope scope(scratch);
  auto* scale_table = scratch.take<float>(tabled ? period : 0);
  auto* zero_table = scratch.take<std::int32_t>(tabled ? period : 0);
  for_each_turn(tabled ? period : 0, x.count, x.inner, [&](Index i, Index channel) {
    scale_table[i] = scales[channel];
    zero_table[i] = zero_points[channel];
  });
  constexpr Index kTaskSize = 65536;
  team.threads = useful_threads(static_cast<double>(size) / 4, team.threads);
  for_each_task(team, ceil_div(size, kTaskSize), [&](Index task, Worker& worker) {
    const Index first = task * kTaskSize, end = std::min(first + kTaskSize, size);
    for (Index at = first, phase = first % period, channel = first / period % x.count; at < end;
         phase = 0) {
      const Index count = std::min(period - phase, end - at);
      action(QuantizeJob{
          x.data + at * size_of(x.type), count, tabled ? scale_table + phase : scales + channel,
          tabled ? zero_table + phase : zero_points + channel, tabled, out + at * out_bytes});
      at += count;
      if (++channel == x.count) channel = 0;
    }
    worker.did(16 * kTaskSize);
  });
}

}  // namespace

void measure_channels(const Kernel& kernel, const Channels& x, bool symmetric, int low,
                      float* scales, std::int32_t* zero_points, Team team) {
  const bool by_columns = x.count == 1 || alternates(x);
  const Index each = by_columns ? 2048 : 256;
  team.threads = useful_threads(static_cast<double>(x.size()) / 4, team.threads);
  for_each_task(team, ceil_div(x.count, each), [&](Index task, Worker& worker) {
    const Range channels{task * each, std::min((task + 1) * each, x.count)};
    const RowScales found = take_row_scales(channels.size(), worker.scratch);
    if (x.size() > 0)
      (by_columns ? measure_columns : measure_rows)(kernel, x, channels, found, worker);
    kernel.elementwise->choose_scales(channels.size(), found);
    for (Index i = 0; i < channels.size(); ++i) {
      const std::int32_t bits = std::max(found.highest[i], found.lowest[i] & INT32_MAX);
      float magnitude = 0;
      std::memcpy(&magnitude, &bits, sizeof bits);
      const float even = bits == 0 ? 1 : std::max(magnitude / 127, 0x1p-126F);
      scales[channels.begin + i] = symmetric ? even : found.scale[i];
      zero_points[channels.begin + i] = low + (symmetric ? 128 : found.zero_point[i]);
    }
  });
}

bool quantize_channels(const Kernel& kernel, const Channels& x, const float* scales,
                       const std::int32_t* zero_points, Range limits, Byte* out, Team team) {
  const auto low = static_cast<int>(limits.begin), high = static_cast<int>(limits.end - 1);
  std::atomic<bool> finite{true};
  for_each_stretch(x, scales, zero_points, out, 1, team, [&](const QuantizeJob& job) {
    if (!kernel.elementwise->quantize(job, low, high)) finite = false;
  });
  return finite;
}

void dequantize_channels(const Kernel& kernel, const Channels& q, const float* scales,
                         const std::int32_t* zero_points, Byte* out, Team team) {
  for_each_stretch(q, scales, zero_points, out, 4, team,
                   [&](const QuantizeJob& job) { kernel.elementwise->dequantize(job, q.type); });
}

}  // namespace fastgemm
