#include "driver/depthwise_task.h"

namespace fastgemm {
namespace {

// Calls action(job, rows) with the image's own rows, each readable `excess` bytes past its end.
// If `pairs`, a job takes two lines of the output where it can.
template <class Action>
void for_each_3x3(const DepthwiseTask& t, Index most_pixels, Index excess, bool pairs,
                  Action action) {
  const Window &x = t.patches.x, &y = t.patches.y;
  for_each_piece({0, x.outputs}, most_pixels, 4, [&](Range pixels) {
    const Scratch::Scope scope(t.task.scratch);
    const Range xs = t.inside(t.wanted_by(pixels));
    const Index bytes = xs.size() * t.patches.pixel_bytes, end = t.task.rows.end / x.outputs;
    const Byte* padding = t.make_padding(bytes);
    for (Index line = t.task.rows.begin / x.outputs; line < end;) {
      const Scratch::Scope inner(t.task.scratch);
      const bool paired = pairs && line + 1 < end && (line + 1) % y.outputs != 0;
      const Index count = paired ? 3 + y.stride : 3;
      const Byte* lines[5];
      for (Index tap = 0; tap < count; ++tap) {
        const Byte* row = t.image_row(line, tap, xs.begin);
        if (row != nullptr && t.patches.end - row < bytes + excess)
          row = static_cast<Byte*>(std::memcpy(t.task.scratch.take(bytes), row, bytes));
        lines[tap] = row != nullptr ? row : padding;
      }
      action(t.job_for(lines, count, xs, pixels, {}),
             Range{line * x.outputs + pixels.begin, line * x.outputs + pixels.end});
      t.task.worker.did(16 * pixels.size() * t.p.n * t.p.depth.elements());
      line += paired ? 2 : 1;
    }
  });
}

void run_fused_3x3(const DepthwiseTask& t, FusedDepthwise fused) {
  for_each_3x3(t, std::max<Index>(16384 / t.p.n, 16), kMaxVectorBytes, false,
               [&](const DepthwiseJob& job, Range rows) {
                 fused(job,
                       t.output.stage_job(rows, t.task.columns, {}, t.p.out.from(rows.begin, 0)));
               });
}

void run_real_3x3(const DepthwiseTask& t) {
  const bool pairs = t.patches.y.stride == t.patches.x.stride && t.patches.y.dilation == 1;
  const Index width = t.patches.x.outputs;
  // Sums that wait for a stage should stay in L1.
  const Index most = t.output.holds_sums() ? 16384 : 2048;
  for_each_3x3(t, std::max<Index>(most / t.p.n, 16), 0, pairs, [&](DepthwiseJob job, Range rows) {
    job.sums = t.p.out.at(rows.begin, 0);
    job.sums_stride = t.p.out.row_stride;
    job.next_line = width * t.p.out.row_stride;
    const Index lines = job.line_count == 3 ? 1 : 2;
    if (t.output.holds_sums()) return t.engine.depthwise_3x3(job);
    job.sums_stride = align_up(t.p.n * 4, t.p.kernel->vector_bytes);
    job.next_line = rows.size() * job.sums_stride;
    job.sums = t.task.scratch.take(lines * job.next_line);
    t.engine.depthwise_3x3(job);
    for (Index i = 0; i < lines; ++i) {
      t.output.take({rows.begin + i * width, rows.end + i * width}, t.task.columns,
                    job.sums + i * job.next_line, job.sums_stride);
    }
  });
}

}  // namespace

bool run_3x3(const DepthwiseTask& t) {
  const Window& x = t.patches.x;
  if (x.taps != 3 || t.patches.y.taps != 3 || x.dilation != 1 || x.stride > 2 || t.p.n != t.inputs)
    return false;
  if (t.p.is_real()) {
    run_real_3x3(t);
    return true;
  }
  // The fused loop gives each pixel a vector of its own, which few channels would waste.
  const bool suits = t.filter.layers == 1 && t.p.n >= std::min(t.p.kernel->vector_bytes, 17);
  const FusedDepthwise fused = suits ? t.output.fused_depthwise() : nullptr;
  if (fused != nullptr) run_fused_3x3(t, fused);
  return fused != nullptr;
}

}  // namespace fastgemm
