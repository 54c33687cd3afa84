#include "driver/blocking.h"
#include "driver/depthwise_task.h"

namespace fastgemm {

void run_grouped(const DepthwiseTask& t) {
  const Window& x = t.patches.x;
  const DepthwiseFilter& filter = t.filter;
  const Window& y = t.patches.y;
  // Wider strides skip pixels, which it would not pay to fetch.
  const bool prefetches = !fits_l2((t.patches.end - t.p.a.data) / 4) && x.stride <= x.taps;
  const Groups groups{filter.words, filter.offsets.data(), filter.lanes.data(),
                      prefetches ? std::min(y.stride, y.taps) : 0,
                      y.stride * x.size * t.patches.pixel_bytes};
  // The sums, and the pixels that every vector of outputs comes back to, should stay in L1.
  const Index run_pixels = even_piece(x.outputs, std::max<Index>(4096 / t.p.n, 16), 8);
  for (Index line = t.task.rows.begin / x.outputs; line * x.outputs < t.task.rows.end; ++line) {
    for_each_piece({0, x.outputs}, run_pixels, [&](Range pixels) {
      const Scratch::Scope scope(t.task.scratch);
      const Range xs = t.inside(t.wanted_by(pixels));
      const Byte* padding = nullptr;
      const Byte* const* lines = t.make_lines([&](Index i) {
        if (const Byte* row = t.loose_row(line, i, xs, kMaxVectorBytes)) return row;
        if (padding == nullptr) padding = t.make_padding(xs.size() * t.patches.pixel_bytes);
        return padding;
      });
      t.deliver(t.job_for(lines, filter.all_lines(), xs, pixels), t.rows_of(line, pixels), 0,
                [&](DepthwiseJob job) {
                  job.next_line = t.output.holds_sums() ? x.outputs * job.sums_stride : 0;
                  t.engine.grouped(job, groups);
                });
      t.task.worker.did(4 * pixels.size() * t.p.n * t.p.depth.elements());
    });
  }
}

}  // namespace fastgemm
