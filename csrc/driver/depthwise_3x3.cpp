#include <utility>

#include "driver/blocking.h"
#include "driver/depthwise_task.h"

namespace fastgemm {
namespace {

// Runs of pixels grow with the dilation, and this bounds their scratch.
constexpr Index kMostDilation = 36;

constexpr Index kMostLines = 5;

// Part of the image's rows, with each channel once for each of its outputs. A row serves several
// lines of the output, so the last few are kept.
class RepeatedRows {
 public:
  RepeatedRows(const DepthwiseTask& t, Range xs)
      : t_(t),
        xs_(xs),
        stride_(align_up(xs.size() * t.p.n * t.p.element_bytes(), 64) + 64),
        data_(t.task.scratch.take(t.p.n != t.inputs ? kMostLines * stride_ : 0)) {}

  // Null for padding.
  const Byte* row(Index line, Index tap) {
    const Byte* source = t_.image_row(line, tap, xs_.begin);
    if (source == nullptr) return nullptr;
    const Window& y = t_.patches.y;
    const Index slot = y.position(line % y.outputs, tap) % kMostLines;
    Byte* repeated = data_ + slot * stride_;
    if (std::exchange(sources_[slot], source) != source)
      t_.repeat_channels(source, xs_.size(), t_.p.element_bytes(), repeated);
    return repeated;
  }

 private:
  const DepthwiseTask& t_;
  Range xs_;
  Index stride_;
  Byte* data_;
  const Byte* sources_[kMostLines] = {};
};

// Calls action(job, rows) with rows of the image, each readable `excess` bytes past its end.
// If `pairs`, a job also takes the line of the output that shares most of its rows, where it can.
template <class Action>
void for_each_3x3(const DepthwiseTask& t, Index most_pixels, Index excess, bool pairs,
                  Action action) {
  const Window &x = t.patches.x, &y = t.patches.y;
  for_each_piece({0, x.outputs}, most_pixels * x.dilation, 4, [&](Range pixels) {
    const Scratch::Scope scope(t.task.scratch);
    const Range xs = t.inside(t.wanted_by(pixels));
    const Index end = t.task.rows.end / x.outputs;
    const Index pitch = t.p.n * t.p.element_bytes();
    const Byte* padding = t.make_padding(xs.size() * pitch);
    RepeatedRows repeated(t, xs);
    const auto run_line = [&](Index line, Index count) {
      const Scratch::Scope inner(t.task.scratch);
      const Byte* lines[kMostLines];
      for (Index tap = 0; tap < count; ++tap) {
        const Byte* row =
            t.p.n == t.inputs ? t.loose_row(line, tap, xs, excess) : repeated.row(line, tap);
        lines[tap] = row != nullptr ? row : padding;
      }
      DepthwiseJob job = t.job_for(lines, count, xs, pixels);
      job.pitch = pitch;
      action(job, t.rows_of(line, pixels));
      t.task.worker.did(16 * pixels.size() * t.p.n * t.p.depth.elements());
    };
    for (Index line = t.task.rows.begin / x.outputs, band = 2 * y.dilation; line < end;) {
      const bool paired = pairs && line + band <= end && line % y.outputs + band <= y.outputs;
      for (Index i = 0; i < (paired ? y.dilation : 1); ++i)
        run_line(line + i, paired ? 3 + y.stride : 3);
      line += paired ? band : 1;
    }
  });
}

// With a dilation, each phase of the pixels is an ordinary job of its own. Calls action(job,
// phase).
template <class Action>
void for_each_phase(const DepthwiseJob& job, Action action) {
  const Index phases = job.dilation;
  if (phases == 1) return action(job, 0);
  for (Index phase = 0; phase < std::min(phases, job.pixels); ++phase) {
    const Index x = job.first_x + phase, skipped = (x % phases + phases) % phases;
    const Byte* lines[kMostLines];
    for (Index i = 0; i < job.line_count; ++i) lines[i] = job.lines[i] + skipped * job.pitch;
    DepthwiseJob part = job;
    part.lines = lines;
    part.width = ceil_div(job.width - skipped, phases);
    part.pitch *= phases;
    part.first_x = (x - skipped) / phases;
    part.dilation = 1;
    part.pixels = ceil_div(job.pixels - phase, phases);
    part.sums += phase * job.sums_stride;
    part.sums_stride *= phases;
    action(part, phase);
  }
}

Home home_of_images(const DepthwiseTask& t) {
  return home_of(t.patches.end - t.p.a.data + t.p.m * t.p.out.row_stride);
}

void prefetch(const Byte* first, Index bytes) {
  for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(first + at, 0, 2);
}

void run_fused_3x3(const DepthwiseTask& t, FusedDepthwise fused) {
  const Index most = std::max<Index>(16384 / t.p.n, 16),
              stride = t.p.out.row_stride * t.patches.x.dilation;
  // The loop walks down one vector of each pixel, which memory cannot follow if they lie far apart.
  const bool prefetches = t.p.n >= 128 && home_of_images(t) == Home::kMemory;
  for_each_3x3(t, most, kMaxVectorBytes, false, [&](const DepthwiseJob& job, Range rows) {
    if (prefetches) {
      for (Index line = std::max<Index>(3 - t.patches.y.stride, 0); line < 3; ++line)
        prefetch(job.lines[line], job.width * job.pitch);
      prefetch(t.p.out.at(rows.begin, 0), rows.size() * t.p.out.row_stride);
    }
    for_each_phase(job, [&](const DepthwiseJob& part, Index phase) {
      fused(part, t.output.stage_job(rows, t.task.columns, {},
                                     {t.p.out.at(rows.begin + phase, 0), stride}));
    });
  });
}

void run_real_3x3(const DepthwiseTask& t) {
  const Window &x = t.patches.x, &y = t.patches.y;
  const bool pairs = y.stride == x.stride && (y.dilation == 1 || y.stride == 1);
  const Home home = home_of_images(t);
  const auto run = [&](DepthwiseJob job) {
    if (x.dilation == 1) job.home = home;
    for_each_phase(job, [&](const DepthwiseJob& part, Index) { t.engine.depthwise_3x3(part); });
  };
  // Sums that wait for a stage should stay in L1.
  const Index most = t.output.holds_sums() ? 16384 : 2048;
  for_each_3x3(t, std::max<Index>(most / t.p.n, 16), 0, pairs,
               [&](const DepthwiseJob& job, Range rows) {
                 t.deliver(job, rows, job.line_count == 3 ? 0 : x.outputs * y.dilation, run);
               });
}

}  // namespace

bool run_3x3(const DepthwiseTask& t) {
  const Window& x = t.patches.x;
  if (x.taps != 3 || t.patches.y.taps != 3 || x.stride > (x.dilation == 1 ? 2 : 1) ||
      x.dilation > kMostDilation || (t.p.n != t.inputs && t.patches.y.dilation != 1))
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
