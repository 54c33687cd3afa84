// How GEMV crosses a row-major matrix. A *strip* is as many columns as keep their sums in L1, and
// is finished from top to bottom. A *cell* is the part of it that fills four vectors of sums. Rows
// of a cell are interleaved in registers, just as packing would interleave them in a panel.
#pragma once

#include "kernels/gemv/common.h"

namespace fastgemm {
namespace {

template <class Dot, bool Unsigned, bool Flip>
struct Cell {
  static constexpr int kWidth = 4 * kLanes * Dot::kElement, kAcross = kWidth / kVectorBytes;
  static constexpr int kVectors = Dot::kDepth * kAcross;

  // Loads Dot::kDepth rows, which start at row(r). An Edge has only `rows` of them, of `bytes`
  // bytes.
  template <bool Edge, class Row>
  static FASTGEMM_INLINE void load_step(Bytes* v, Row row, Index rows, Index bytes) {
    FASTGEMM_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const int r = i / kAcross, at = i % kAcross * kVectorBytes;
      Bytes x{};
      if (!Edge || (r < rows && at < bytes)) {
        x = Edge ? load_first(row(r) + at, at_most<Index>(bytes - at, kVectorBytes))
                 : load(row(r) + at);
        if constexpr (Flip) x ^= 0x80;
      }
      v[i] = Dot::kDepth > 1 ? loaded_once(x) : x;
    }
    if constexpr (Dot::kDepth > 1) zip_all<1, Dot::kDepth>(v);
  }

  static FASTGEMM_INLINE void add(typename Dot::Sum* sums, Bytes factors, const Bytes* v) {
    FASTGEMM_UNROLL
    for (int i = 0; i < kVectors; ++i)
      add_either<Dot, Unsigned>(sums + i * Dot::kSums, factors, v[i]);
  }
};

// Moves a cell's sums[count][4] to the `bytes` bytes at `target` in each row of the job's sums.
template <class Dot>
FASTGEMM_INLINE void deliver_cell(const RowMajorJob& job, const typename Dot::Sum* sums,
                                  Index count, Byte* target, Index bytes) {
  using Sum = typename Dot::Sum;
  for (; count > 0; --count, sums += 4, target += job.sums_stride) {
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i) {
      // Zips work within blocks, so block b of sums[j] holds the columns that belong in place 4b +
      // j.
      const int place = i * kVectorBytes / kBlockBytes;
      const Byte* first = reinterpret_cast<const Byte*>(sums + place % 4) + place / 4 * kBlockBytes;
      Sum ordered = Dot::kDepth > 1 ? Sum(load_blocks(first, kVectorBytes)) : sums[i];
      Byte* to = target + i * kVectorBytes;
      if (job.accumulate) ordered += load<Sum>(to);
      // A narrow first cell must leave the next one's sums alone.
      const Index left = bytes - i * kVectorBytes;
      if (!kTraits.aligns_loads || left >= kVectorBytes)
        store(to, ordered);
      else if (left > 0)
        store_first(to, Bytes(ordered), left);
    }
  }
}

// The columns of a strip, in bytes of a row. The first `head` make a narrow cell of their own,
// which aligns the loads of all the others.
struct Columns {
  Index begin, head, end;
};

// Calls add(columns, sums) for each strip of about `room` bytes of sums[cell][count][4], which
// start from zero, and then delivers those.
template <class Dot, class Add>
FASTGEMM_INLINE void for_each_strip(const RowMajorJob& job, Index count, Index room, Add add) {
  using Sum = typename Dot::Sum;
  constexpr Index kElement = Dot::kElement, kWidth = 4 * kLanes * kElement;
  auto* const strip = reinterpret_cast<Sum*>(job.work);
  const Index width = job.columns * kElement, cells = ceil_div(width, kWidth);
  const Index most = at_least<Index>(room / (4 * kVectorBytes * count), 1);
  const Index strip_width = ceil_div(cells, ceil_div(cells, most)) * kWidth;
  // A head costs as much as a whole cell, so it must have enough others to pay for it.
  const bool aligns = kTraits.aligns_loads && job.stride % kVectorBytes == 0 &&
                      cells >= (kElement == 4 ? 6 : at_most<Index>(3 * count, 14));
  Index head =
      aligns ? (-reinterpret_cast<Index>(job.matrix) & (kVectorBytes - 1)) / kElement * kElement
             : 0;
  for (Index begin = 0, end = 0; begin < width; begin = end, head = 0) {
    end = at_most(begin + head + strip_width, width);
    const Index used = (head != 0 ? 1 : 0) + ceil_div(end - begin - head, kWidth);
    __builtin_memset(strip, 0, used * count * 4 * kVectorBytes);
    add(Columns{begin, head, end}, strip);
    const Sum* sums = strip;
    for (Index at = begin, bytes = 0; at < end; at += bytes, sums += 4 * count) {
      bytes = at < begin + head ? head : kWidth;
      deliver_cell<Dot>(job, sums, count, job.sums + at * (4 / kElement), bytes * (4 / kElement));
    }
  }
}

// Calls add(is_edge, at, bytes) for each cell. Only an edge may be narrow; unless the rows are
// `whole`, every cell is an edge.
template <int Width, class Add>
FASTGEMM_INLINE void for_each_cell(const Columns& columns, bool whole, Add add) {
  for (Index at = columns.begin, body = at + columns.head; at < columns.end;) {
    if (__builtin_expect(at >= body && whole, 1)) {
      for (Index left = (columns.end - at) / Width; left != 0; --left, at += Width)
        add(Constant<false>{}, at, Index{Width});
      if (__builtin_expect(at == columns.end, 1)) break;
    }
    const Index bytes = at < body ? columns.head : at_most<Index>(columns.end - at, Width);
    add(Constant<true>{}, at, bytes);
    at += bytes;
  }
}

}  // namespace
}  // namespace fastgemm
