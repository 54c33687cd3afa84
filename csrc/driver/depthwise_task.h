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

  // For lines that cover the positions in `span`.
  DepthwiseJob job_for(const Byte* const* lines, Index count, Range span, Range pixels,
                       const Matrix& sums) const;

  // Has fill(sums) make the sums of these pixels of a line, and takes them to the output.
  template <class Fill>
  void deliver(Index line, Range pixels, Fill fill) const {
    const Index first = line * patches.x.outputs,
                stride = align_up(p.n * 4, p.kernel->vector_bytes);
    if (output.holds_sums()) return fill(p.out.from(first + pixels.begin, 0));
    const Matrix sums{task.scratch.take(pixels.size() * stride), stride, 4};
    fill(sums);
    output.take({first + pixels.begin, first + pixels.end}, task.columns, sums.data, stride);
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
