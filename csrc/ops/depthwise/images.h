// The geometry of a convolution, which the depthwise loops share with the ordinary ones.
#pragma once

#include "base/types.h"

namespace fastgemm {

// A filter's path along one axis of the image.
struct Window {
  Index size, taps, stride, dilation, padding, outputs;

  Index position(Index output, Index tap) const {
    return output * stride + tap * dilation - padding;
  }
  bool contains(Index position) const { return position >= 0 && position < size; }
};

// A batch of dense NHWC images, and a filter's paths over them.
struct Images {
  const Byte* data;
  Type type;
  Index count, pixel_bytes;
  Window y, x;
  Byte padding;  // the byte that stands for real zero

  Index row_bytes() const { return x.size * pixel_bytes; }
  const Byte* row(Index image, Index at) const {
    return data + (image * y.size + at) * row_bytes();
  }
  const Byte* end() const { return row(count, 0); }
};

// Of dense OHWI filters.
struct FilterShape {
  Index outputs, height, width, channels;  // the input channels of one channel group
  Index groups;

  Index depth() const { return height * width * channels; }
  Index outputs_per_group() const { return outputs / groups; }
};

}  // namespace fastgemm
