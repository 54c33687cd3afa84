#include "driver/depthwise_task.h"

namespace fastgemm {
namespace {

// Rows of the image from `first_tap` on, interleaved, with each channel once per output.
// The line covers `span`, of which `xs` lies in the image.
const Byte* make_line(const DepthwiseTask& t, Index line, Index first_tap, Range xs, Range span,
                      const Byte* padding) {
  const Byte* rows[4];
  for (Index g = 0; g < t.engine.depthwise_group; ++g) {
    // Rows past the filter's last meet zero weights.
    const Byte* row = t.image_row(line, std::min(first_tap + g, t.patches.y.taps - 1), xs.begin);
    rows[g] = row != nullptr ? row : padding;
  }
  const Index count = xs.size() * t.inputs, before = (xs.begin - span.begin) * t.inputs * t.unit;
  const Byte* result = rows[0];
  if (t.engine.depthwise_group > 1) {
    const Index bytes = span.size() * t.inputs * t.unit, end = before + count * t.unit;
    Byte* interleaved = t.task.scratch.take(bytes + kMaxVectorBytes * t.unit);
    t.engine.interleave(rows, count, t.flip, interleaved + before);
    if (before > 0) std::memset(interleaved, t.fill(), before);
    if (end < bytes) std::memset(interleaved + end, t.fill(), bytes - end);
    result = interleaved;
  }
  if (t.p.n == t.inputs) return result;
  Byte* repeated = t.task.scratch.take(span.size() * t.p.n * t.unit);
  t.repeat_channels(result, span.size(), t.unit, repeated);
  return repeated;
}

void run_pixels_of(const DepthwiseTask& t, Index line, Range pixels, const Byte* padding) {
  const Scratch::Scope scope(t.task.scratch);
  const Range wanted = t.wanted_by(pixels), xs = t.inside(wanted);
  // A line that is copied anyway takes a thin margin of padding along, which spares the kernel
  // its checks.
  const bool pads = t.engine.depthwise_group > 1 && xs.size() > 0 && wanted.size() - xs.size() <= 4;
  const Range span = pads ? wanted : xs;
  const Byte* const* lines = t.make_lines(
      [&](Index i) { return make_line(t, line, i * t.engine.depthwise_group, xs, span, padding); });
  t.deliver(t.job_for(lines, t.filter.all_lines(), span, pixels), t.rows_of(line, pixels), 0,
            t.engine.depthwise);
}

}  // namespace

void run_interleaved(const DepthwiseTask& t) {
  const Window& x = t.patches.x;
  // Interleaved lines and sums together should stay in L1, but short runs are all set-up.
  const Index fewest = t.p.n > 1024 ? 4 : t.p.is_real() && t.p.n <= 256 ? 32 : 16;
  const Index limit = std::max<Index>((t.p.is_real() ? 3072 : 6144) / t.p.n, fewest);
  const Index run_pixels = even_piece(x.outputs, limit, 4);
  const Index padding_bytes =
      std::min(x.size, x.position(run_pixels, x.taps) + x.padding) * t.patches.pixel_bytes;
  const Byte* padding = t.make_padding(padding_bytes);
  for (Index line = t.task.rows.begin / x.outputs; line * x.outputs < t.task.rows.end; ++line) {
    for_each_piece({0, x.outputs}, run_pixels, [&](Range pixels) {
      run_pixels_of(t, line, pixels, padding);
      t.task.worker.did(16 * pixels.size() * t.p.n * t.p.depth.elements());
    });
  }
}

}  // namespace fastgemm
