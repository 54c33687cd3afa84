// How stream.h and sweep.h cross a row-major matrix: in patches as wide as four vectors of sums,
// which are interleaved in registers.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"

namespace fastgemm {
namespace {

template <class Dot, bool Unsigned, bool Flip>
struct Patch {
  static constexpr int kWidth = 4 * kLanes * Dot::kElement, kAcross = kWidth / kVectorBytes;
  static constexpr int kVectors = Dot::kGroup * kAcross;

  // One group of rows, which start at row(g). An Edge has only `rows` of them, of `bytes` bytes.
  // InOrder leaves the columns in order, as in a panel.
  template <bool Edge, bool InOrder = false, class Row>
  static FASTGEMM_INLINE void load_group(Bytes* v, Row row, Index rows, Index bytes) {
    FASTGEMM_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const int g = i / kAcross, at = i % kAcross * kVectorBytes;
      Bytes x{};
      if (!Edge || (g < rows && at < bytes)) {
        x = Edge ? load_first(row(g) + at, at_most<Index>(bytes - at, kVectorBytes))
                 : load(row(g) + at);
        if constexpr (Flip) x ^= 0x80;
      }
      if (kVectorBytes > 16 && Dot::kGroup > 1)
        keep_in_register(x);  // or GCC loads it once for each use
      v[i] = x;
    }
    if constexpr (InOrder)
      interleave<Dot::kGroup>(v);
    else if constexpr (Dot::kGroup > 1)
      zip_all<1, Dot::kGroup>(v);
  }

  static FASTGEMM_INLINE void add(typename Dot::Sum* sums, Bytes few, const Bytes* v) {
    FASTGEMM_UNROLL
    for (int i = 0; i < kVectors; ++i) add_either<Dot, Unsigned>(sums + i * Dot::kSums, few, v[i]);
  }
};

// Zips work within blocks, so block b of sums[g] holds the columns that belong in place 4b + g.
template <class Dot>
FASTGEMM_INLINE auto load_in_order(const typename Dot::Sum* sums, int i, bool zipped) {
  const int place = i * kVectorBytes / kBlockBytes;
  const Byte* first = reinterpret_cast<const Byte*>(sums + place % 4) + place / 4 * kBlockBytes;
  return Dot::kGroup > 1 && zipped ? typename Dot::Sum(load_blocks(first, kVectorBytes)) : sums[i];
}

// Moves one patch's sums[few][4] to the `bytes` bytes at `target` in each row of the job's sums.
template <class Dot, bool HasOnes>
FASTGEMM_INLINE void deliver_patch(const SweepJob& job, const typename Dot::Sum* sums, Index few,
                                   bool zipped, Byte* target, Index bytes) {
  using Sum = typename Dot::Sum;
  Sum added[4] = {};
  if (Dot::kElement == 1 && HasOnes && job.few.addend != 0) {
    --few;
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i)
      added[i] = Sum(Ints(load_in_order<Dot>(sums + 4 * few, i, zipped)) * job.few.addend);
  }
  for (Index f = 0; f < few; ++f, sums += 4, target += job.sums_stride) {
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i) {
      Sum ordered = load_in_order<Dot>(sums, i, zipped);
      Byte* to = target + i * kVectorBytes;
      if (Dot::kElement == 1) ordered += added[i];
      if (job.accumulate) ordered += load<Sum>(to);
      // A short patch must leave the next one's sums alone.
      const Index left = bytes - i * kVectorBytes;
      if (kVectorBytes == 16 || left >= kVectorBytes)
        store(to, ordered);
      else if (left > 0)
        store_first(to, Bytes(ordered), left);
    }
  }
}

// Sums that leave L1 enough room for the rest.
constexpr Index kCachedStripBytes = kVectorBytes == 64 ? 24 << 10 : 16 << 10;

// The columns of a strip, in bytes of a row of b. The first `head` make a patch of their own,
// which aligns the loads of all the others.
struct Columns {
  Index begin, head, end;
};

// Calls add(columns, sums) for each strip of about `room` bytes of sums[patch][few][4], set to
// their starts, and then delivers those. HasOnes is false if add() sees to the addend itself.
// Patches of up to Narrow bytes are in order already.
template <class Dot, bool HasOnes = true, Index Narrow = 0, class Add>
FASTGEMM_INLINE void for_each_strip(const SweepJob& job, Index few, Index room, Add add) {
  using Sum = typename Dot::Sum;
  constexpr Index kElement = Dot::kElement, kWidth = 4 * kLanes * kElement;
  auto* const strip = reinterpret_cast<Sum*>(job.work);
  const Index width = job.columns * kElement, patches = (width + kWidth - 1) / kWidth;
  const Index most = at_least<Index>(room / (4 * kVectorBytes * few), 1);
  const Index strips = (patches + most - 1) / most,
              strip_width = (patches + strips - 1) / strips * kWidth;
  // A head costs as much as a whole patch.
  const bool aligns = kVectorBytes > 16 && job.b_stride % kVectorBytes == 0 &&
                      patches >= (kElement == 4 ? 6 : at_most<Index>(3 * few, 14));
  Index head =
      aligns ? (-reinterpret_cast<Index>(job.b) & (kVectorBytes - 1)) / kElement * kElement : 0;
  for (Index begin = 0, end = 0; begin < width; begin = end, head = 0) {
    end = at_most(begin + head + strip_width, width);
    const Index count = (head != 0 ? 1 : 0) + (end - begin - head + kWidth - 1) / kWidth;
    for (Index i = 0; i < count; ++i) {
      for (Index f = 0; f < few; ++f) {
        const auto start = splat<Ints>(job.few.starts[f]);
        const Ints starts[] = {start, start, start, start};
        store_each<4>(strip + (i * few + f) * 4, starts);
      }
    }
    add(Columns{begin, head, end}, strip);
    const Sum* sums = strip;
    for (Index at = begin, bytes = 0; at < end; at += bytes) {
      bytes = at < begin + head ? head : kWidth;
      deliver_patch<Dot, HasOnes>(job, sums, few, Narrow == 0 || at_most(bytes, end - at) > Narrow,
                                  job.sums + at * (4 / kElement), bytes * (4 / kElement));
      sums += 4 * few;
    }
  }
}

// Calls add(is_edge, at, bytes) for each patch. Only an edge may be narrow; unless the rows are
// `whole`, every patch is an edge.
template <int Width, class Add>
FASTGEMM_INLINE void for_each_patch(const Columns& columns, bool whole, Add add) {
  for (Index at = columns.begin, body = at + columns.head; at < columns.end;) {
    if (__builtin_expect(at >= body && whole, 1)) {
      for (Index left = (columns.end - at) / Width; left != 0; --left, at += Width)
        add(Flag<false>{}, at, Index{Width});
      if (__builtin_expect(at == columns.end, 1)) break;
    }
    const Index bytes = at < body ? columns.head : at_most<Index>(columns.end - at, Width);
    add(Flag<true>{}, at, bytes);
    at += bytes;
  }
}

}  // namespace
}  // namespace fastgemm
