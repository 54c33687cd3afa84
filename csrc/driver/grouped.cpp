#include "driver/depthwise_task.h"

namespace fastgemm {

void run_grouped(const DepthwiseTask& t) {
  const Window& x = t.patches.x;
  const DepthwiseFilter& filter = t.filter;
  const Groups groups{filter.words, filter.offsets.data(), filter.lanes.data()};
  const Index count = filter.line_count * filter.layers;
  // The sums, and the pixels that every vector of outputs comes back to, should stay in L1.
  const Index run_pixels = even_piece(x.outputs, std::max<Index>(4096 / t.p.n, 16), 8);
  for (Index line = t.task.rows.begin / x.outputs; line * x.outputs < t.task.rows.end; ++line) {
    for_each_piece({0, x.outputs}, run_pixels, [&](Range pixels) {
      const Scratch::Scope scope(t.task.scratch);
      const Range xs = t.inside(t.wanted_by(pixels));
      auto** lines = t.task.scratch.take<const Byte*>(count);
      const Byte* padding = nullptr;
      for (Index i = 0; i < count; ++i) {
        lines[i] = i < filter.line_count ? t.loose_row(line, i, xs, kMaxVectorBytes)
                                         : lines[i - filter.line_count];
        if (lines[i] != nullptr) continue;
        if (padding == nullptr) padding = t.make_padding(xs.size() * t.patches.pixel_bytes);
        lines[i] = padding;
      }
      t.deliver(line, pixels, [&](const Matrix& sums) {
        t.engine.grouped(t.job_for(lines, count, xs, pixels, sums), groups);
      });
      t.task.worker.did(4 * pixels.size() * t.p.n * t.p.depth.elements());
    });
  }
}

}  // namespace fastgemm
