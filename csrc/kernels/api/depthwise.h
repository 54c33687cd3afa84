// The contract of depthwise convolution, and of convolution in very small channel groups. Their
// vectors run across the output channels, because one output has too few inputs to fill a tile.
#pragma once

#include "kernels/api/output.h"

namespace fastgemm {

// One run of output pixels along a line, for a filter without dilation.
struct LineJob {
  // The input under each row of the filter, as [width][channels]. Whole vectors of it can be read.
  const Byte* const* lines;
  Index line_count, width;
  Index pitch;  // from one pixel of a line to the next
  // Only the 3x3 kernels take these five. The others get lines that are padded and flipped.
  Index first_x;  // where the first pixel's first tap lies
  Byte fill;      // stands for the pixels outside the line, and is flipped already
  Byte flip;
  Index input_ahead, output_ahead;  // from a row to the one below, or 0 if they are in cache
  Index stride, taps;
  const Byte* weights;        // [line][tap][channel][interleave], with four vectors more to read
  const std::int32_t* start;  // each channel's first sum, read in whole vectors
  Index channels, pixels;
  Byte* sums;
  Index sums_stride;
};

// Some neighbouring output channels, whose inputs all lie in one vector of a pixel.
struct GroupVector {
  Index first_output, input_offset;
};

// With these, a job's weights are [vector][line][tap][word], each one vector long.
struct ChannelGroups {
  Index words;  // of 32 bits, that one output reads from each pixel
  Index vector_count;
  const GroupVector* vectors;
  const std::int32_t* lanes;  // for each output, the first word of its vector that it reads
};

// A 3x3 filter with a stride of 1 or 2, and the output stage, in one pass.
using FusedDepthwise = void (*)(const LineJob&, const StageJob&);

struct DepthwiseKernel {
  int interleave;          // rows of the image that any_filter takes as one line
  bool unsigned_input;     // the weights are always int8
  int most_group_outputs;  // with more to each channel group, tiles beat small_groups
  int lowest_weight;       // -127 where two products are added in 16 bits

  // Makes `count` pixels dense, and flips them. It may write a vector more.
  void (*copy_pixels)(const Byte* source, Index pitch, Index count, Index bytes, Byte flip,
                      Byte* target);
  // line[i][r] = rows[r][i] for `count` elements, in whole vectors. It serves an `interleave` of 4.
  void (*interleave_rows)(const Byte* const* rows, Index count, Byte* line);
  void (*any_filter)(const LineJob&);
  void (*small_groups)(const LineJob&, const ChannelGroups&);
  // Only for float32. Given `stride` more lines than three, it also makes the next line of the
  // output, whose sums lie `next_line` bytes further on.
  void (*f32_3x3)(const LineJob&, Index next_line);
  // Only for 8 bits. It returns null for the less common stages.
  FusedDepthwise (*choose_fused_3x3)(const StageKind&);
};

}  // namespace fastgemm
