// The input of one *band*: a run of output columns, which is walked from the top down so that the
// rows that neighbouring lines share are still in cache.
#pragma once

#include <utility>

#include "ops/depthwise/filter.h"

namespace fastgemm {

class Band {
 public:
  // It reads `span` pixels of each row of the image, from x = `left` on and `step` apart.
  Band(const DepthwiseFilter& filter, const Images& images, Index image, Index left, Index step,
       Index span, Scratch& scratch)
      : span(span),
        pitch(step * images.pixel_bytes),
        copy_pitch(images.pixel_bytes * filter.repeats),
        filter_(filter),
        images_(images),
        flip_(flip_of(shift_to(filter.loops.unsigned_input, images.type))),
        slots_(images.y.taps + 2),
        slot_bytes_(odd_stride(span * copy_pitch + kMaxVectorBytes)),
        copies_(scratch.take((slots_ + 2) * slot_bytes_)),
        copied_(scratch.take_zeros<const Byte*>(slots_)) {
    const auto pixels_before = [&](Index x) {
      return std::min(ceil_div(std::max<Index>(x - left, 0), step), span);
    };
    inside = {pixels_before(0), pixels_before(images.x.size)};
    corner_ = images.row(image, 0) +
              (inside.size() > 0 ? left + inside.begin * step : 0) * images.pixel_bytes;
  }

  // The first pixel of row y that is inside the image, or null for a row of padding.
  const Byte* in_place(Index y) const {
    return images_.y.contains(y) ? corner_ + y * images_.row_bytes() : nullptr;
  }

  // Whether a whole vector can be read past the last pixel of row y, and so of any row above it.
  bool is_loose(Index y) const {
    const Index last =
        std::min(y, images_.y.size - 1) * images_.row_bytes() + (inside.size() - 1) * pitch;
    return images_.end() - corner_ - last >= images_.pixel_bytes + filter_.kernel.vector_bytes;
  }

  // Row y made dense, padded and flipped, with each channel once for each of its outputs. A row
  // serves several lines, so the last few are kept. `number` counts the rows that the walk reads.
  const Byte* padded(Index y, Index number) {
    const Index bytes = copy_pitch, repeats = filter_.repeats;
    const Byte *row = in_place(y), fill = images_.padding ^ flip_;
    if (row == nullptr) {
      Byte* padding = copies_ + slots_ * slot_bytes_;
      if (!std::exchange(has_padding_, true)) std::memset(padding, fill, slot_bytes_);
      return padding;
    }
    if (inside.size() == span && pitch == bytes && repeats == 1 && flip_ == 0 && is_loose(y))
      return row;
    Byte* copy = copies_ + number % slots_ * slot_bytes_;
    if (std::exchange(copied_[number % slots_], row) == row) return copy;
    Byte *target = copy + inside.begin * bytes,
         *dense = repeats == 1 ? target : copies_ + (slots_ + 1) * slot_bytes_;
    filter_.loops.copy_pixels(row, pitch, inside.size(), images_.pixel_bytes, flip_, dense);
    if (repeats > 1)
      filter_.kernel.elementwise->repeat(size_of(images_.type), dense,
                                         inside.size() * filter_.shape.groups, repeats, target);
    if (inside.begin > 0) std::memset(copy, fill, inside.begin * bytes);
    if (inside.end < span)
      std::memset(copy + inside.end * bytes, fill, (span - inside.end) * bytes);
    return copy;
  }

  const Index span, pitch, copy_pitch;
  Range inside{};  // those of the span that lie in the image

 private:
  const DepthwiseFilter& filter_;
  const Images& images_;
  Byte flip_;
  bool has_padding_ = false;
  Index slots_, slot_bytes_;
  Byte* copies_;         // a slot for each kept row, one of padding, and one to work in
  const Byte** copied_;  // the row that each slot holds
  const Byte* corner_;
};

}  // namespace fastgemm
