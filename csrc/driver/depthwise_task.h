// One thread's lines of a depthwise convolution, as all ways of running them see it.
#pragma once

#include "driver/depthwise.h"
#include "driver/output.h"

namespace fastgemm {

struct DepthwiseTask {
  DepthwiseTask(const DepthwiseFilter& filter, const Task& task);

  const Byte* make_padding(Index bytes) const;
  // The padding once it is flipped.
  Byte fill() const { return padding_byte(p) ^ flip; }

  // The row of the image under this tap for a line of the output, from pixel x on; null if none.
  const Byte* image_row(Index line, Index tap, Index x) const;
  // The same for `xs`, copied if it could not be read `excess` bytes past its end.
  const Byte* loose_row(Index line, Index tap, Range xs, Index excess) const;

  // The positions along a line that these outputs read, and those of them in the image.
  Range wanted_by(Range pixels) const;
  Range inside(Range xs) const;

  // The rows of the output that hold these pixels of a line.
  Range rows_of(Index line, Range pixels) const {
    return {line * patches.x.outputs + pixels.begin, line * patches.x.outputs + pixels.end};
  }

  // For lines that cover the positions in `span`. It has no place for sums yet.
  DepthwiseJob job_for(const Byte* const* lines, Index count, Range span, Range pixels) const;

  // The lines of a job: make(i) for each of the filter's, and the same again for each further
  // layer.
  template <class Make>
  const Byte* const* make_lines(Make make) const {
    auto** lines = task.scratch.take<const Byte*>(filter.all_lines());
    for (Index i = 0; i < filter.all_lines(); ++i)
      lines[i] = i < filter.line_count ? make(i) : lines[i - filter.line_count];
    return lines;
  }

  // Writes each channel of some pixels once for each of its outputs, and up to a vector more.
  void repeat_channels(const Byte* source, Index pixels, Index channel_bytes, Byte* target) const;

  // Has fill(job) make the sums of these rows of the output, and of as many `apart` rows further
  // on if the job makes two lines. Then takes them to the output.
  template <class Fill>
  void deliver(DepthwiseJob job, Range rows, Index apart, Fill fill) const {
    const bool direct = output.holds_sums();
    job.sums_stride = direct ? p.out.row_stride : align_up(p.n * 4, p.kernel->vector_bytes);
    job.next_line = (direct ? apart : rows.size()) * job.sums_stride;
    job.sums =
        direct ? p.out.at(rows.begin, 0) : task.scratch.take((apart != 0 ? 2 : 1) * job.next_line);
    fill(job);
    if (direct) return;
    output.take(rows, task.columns, job.sums, job.sums_stride);
    if (apart != 0)
      output.take({rows.begin + apart, rows.end + apart}, task.columns, job.sums + job.next_line,
                  job.sums_stride);
  }

  const DepthwiseFilter& filter;
  const Task& task;
  const Product& p;
  const Patches& patches;
  const Engine& engine;
  Output output;
  Byte flip;
  Index inputs, unit;  // channels of the image, and bytes of one in a line
  std::int32_t* start;
};

// Any filter, from lines that are interleaved in scratch.
void run_interleaved(const DepthwiseTask& task);

// Small groups.
void run_grouped(const DepthwiseTask& task);

// The usual filter, straight from the image. Returns false if it does not suit.
bool run_3x3(const DepthwiseTask& task);

}  // namespace fastgemm
