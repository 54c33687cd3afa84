#include "driver/quantize.h"

#include <atomic>

#include "driver/blocking.h"
#include "driver/rows.h"

namespace fastgemm {

void measure_channels(const Kernel& kernel, const Channels& x, bool symmetric, int low,
                      float* scales, std::int32_t* zero_points, Team team) {
  constexpr Index kChannels = 256;
  // Each channel is one row of each of some matrices.
  const bool across = x.inner == 1 && x.count > 1;
  const Index matrices = across ? 1 : x.outer, length = across ? x.outer : x.inner;
  const Index piece = across ? 128 : 2048;  // bounds any copy
  team.threads = useful_threads(static_cast<double>(x.size()) / 4, team.threads);
  for_each_task(team, ceil_div(x.count, kChannels), [&](Index task, Worker& worker) {
    Scratch& scratch = worker.scratch;
    const Range rows{task * kChannels, std::min((task + 1) * kChannels, x.count)};
    const RowScales found = take_row_scales(rows.size(), scratch);
    for (Index i = 0; i < matrices; ++i) {
      const Matrix matrix{x.data + i * x.count * x.inner * 4, x.inner * 4,
                          across ? x.count * 4 : 4};
      for_each_piece({0, length}, piece, [&](Range k) {
        const Scratch::Scope scope(scratch);
        const Index reach = align_up(k.size() * 4, kernel.vector_bytes);
        kernel.elementwise->widen_ranges(matrix_rows(kernel, matrix, 4, x.count, rows,
                                                     {0, 1, k.begin, k.size()}, reach, scratch),
                                         rows.size(), found);
        worker.did(4 * rows.size() * k.size());
      });
    }
    kernel.elementwise->choose_scales(rows.size(), found);
    for (Index i = 0; i < rows.size(); ++i) {
      const std::int32_t bits = std::max(found.highest[i], found.lowest[i] & INT32_MAX);
      float magnitude = 0;
      std::memcpy(&magnitude, &bits, sizeof bits);
      const float even = bits == 0 ? 1 : std::max(magnitude / 127, 0x1p-126F);
      scales[rows.begin + i] = symmetric ? even : found.scale[i];
      zero_points[rows.begin + i] = low + (symmetric ? 128 : found.zero_point[i]);
    }
  });
}

bool quantize_channels(const Kernel& kernel, const Channels& x, const float* scales,
                       const std::int32_t* zero_points, Range limits, Byte* out, Team team) {
  // A period is a stretch whose parameters lie side by side in a table, or are all the same.
  const bool tabled = x.count > 1 && (x.inner == 1 || (x.inner < 64 && x.count * x.inner < 4096));
  const Index size = x.size();
  const Index period = tabled ? round_up(1024, x.count * x.inner) : (x.count > 1 ? x.inner : size);
  std::vector<float> scale_table(tabled ? period + kMaxPanelColumns : 0, 1);
  std::vector<std::int32_t> zero_table(scale_table.size());
  for (Index i = 0; tabled && i < period; ++i) {
    scale_table[i] = scales[i / x.inner % x.count];
    zero_table[i] = zero_points[i / x.inner % x.count];
  }
  constexpr Index kTaskSize = 65536, kLanes = kMaxVectorBytes / 4;
  const auto low = static_cast<int>(limits.begin), high = static_cast<int>(limits.end - 1);
  std::atomic<bool> finite{true};
  team.threads = useful_threads(static_cast<double>(size) / 4, team.threads);
  for_each_task(team, ceil_div(size, kTaskSize), [&](Index task, Worker& worker) {
    float one_scale[kLanes];
    std::int32_t one_zero[kLanes];
    const Index first = task * kTaskSize, end = std::min(first + kTaskSize, size);
    for (Index at = first, phase = first % period, channel = first / period % x.count; at < end;
         phase = 0) {
      const Index count = std::min(period - phase, end - at);
      QuantizeJob job{x.data + at * 4, count, {one_scale, 0}, {one_zero, 0}, low, high, out + at};
      if (tabled) {
        job.scale = {scale_table.data() + phase, 1};
        job.zero_point = {zero_table.data() + phase, 1};
      } else {
        std::fill_n(one_scale, kLanes, scales[channel]);
        std::fill_n(one_zero, kLanes, zero_points[channel]);
      }
      if (!kernel.elementwise->quantize(job)) finite = false;
      at += count;
      if (++channel == x.count) channel = 0;
    }
    worker.did(16 * kTaskSize);
  });
  return finite;
}

}  // namespace fastgemm
