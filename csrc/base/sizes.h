// Arithmetic on sizes, and cutting a range or a product's depth into pieces.
#pragma once

#include <algorithm>
#include <new>

#include "base/types.h"

namespace fastgemm {

FASTGEMM_INLINE constexpr Index ceil_div(Index x, Index step) { return (x + step - 1) / step; }
FASTGEMM_INLINE constexpr Index round_up(Index x, Index step) { return ceil_div(x, step) * step; }
// The same as round_up without a division, for a step that is a power of two.
FASTGEMM_INLINE constexpr Index align_up(Index x, Index step) { return (x + step - 1) & -step; }

// A stride of an odd number of cache lines, which spreads rows over all the sets of a cache.
constexpr Index odd_stride(Index bytes) { return align_up(bytes, 64) | 64; }

// A size to allocate. Throws std::bad_alloc well before padding could make it overflow.
inline Index checked_product(Index x, Index y) {
  Index product = 0;
  if (__builtin_mul_overflow(x, y, &product) || product > PTRDIFF_MAX / 2) throw std::bad_alloc();
  return product;
}

struct Range {
  Index begin, end;

  Index size() const { return end - begin; }
};

// Calls action(piece) on pieces of `size`. The last also takes a remainder of up to `slack`.
template <class Action>
void for_each_piece(Range range, Index size, Action action, Index slack = 0) {
  for (Index at = range.begin, end = at; at < range.end; at = end) {
    end = range.end - at <= size + slack ? range.end : at + size;
    action(Range{at, end});
  }
}

// The size of equal pieces, a multiple of `step` and about `limit` at most, that cover `total`.
inline Index even_piece(Index total, Index limit, Index step) {
  return total <= limit ? std::max<Index>(total, 1)
                        : round_up(ceil_div(total, ceil_div(total, limit)), step);
}

// Part of a product's depth. A row of a matrix is one segment, and a patch of an image has one for
// each row or tap of the filter. A slice is `length` elements from `begin` in each of its segments.
struct Slice {
  Index first_segment, segments, begin, length;

  Index elements() const { return segments * length; }
};

// An 8-bit product of this depth fits int32, whatever its zero points. Deeper ones go in spans.
constexpr Index kSpanDepth = 32768;

// Calls action(slice, is_first, is_last) on slices of at most `limit` elements, a multiple of 64.
// A slice of several segments holds them whole.
template <class Action>
void for_each_slice(const Slice& whole, Index limit, Action action) {
  if (whole.elements() <= limit) return action(whole, true, true);
  const Range segments{whole.first_segment, whole.first_segment + whole.segments};
  const Range elements{whole.begin, whole.begin + whole.length};
  const Index together = even_piece(whole.segments, std::max<Index>(limit / whole.length, 1), 1);
  for_each_piece(segments, together, [&](Range s) {
    for_each_piece(elements, even_piece(whole.length, limit, 64), [&](Range e) {
      action(Slice{s.begin, s.size(), e.begin, e.size()},
             s.begin == segments.begin && e.begin == elements.begin,
             s.end == segments.end && e.end == elements.end);
    });
  });
}

}  // namespace fastgemm
