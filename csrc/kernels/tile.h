// The tile family: every size from one row by one vector up to an instruction set's largest.
//
// A Loop supplies the innermost loop and its shape:
//
//   Sum, kElement, kGroup   as for a Dot
//   kRows, kVectors         the largest tile
//   kDepthStep              the depth that one step consumes
//   Rows                    the layout of the left operand, from pack_rows.h
//   run<R, V>(sums, rows, length, b, b_stride)   adds one segment and advances b
#pragma once

#include "kernels/dot.h"
#include "kernels/pack_rows.h"

namespace fastgemm {
namespace {

#define FASTGEMM_EACH_SUM(r, v) \
  FASTGEMM_UNROLL for (int r = 0; r < R; ++r) FASTGEMM_UNROLL for (int v = 0; v < V; ++v)

// For instruction sets that broadcast from memory at no cost.
template <class Dot, int TileRows, int TileVectors>
struct BroadcastLoop {
  using Sum = typename Dot::Sum;
  using Rows = PlainRows;
  static constexpr int kElement = Dot::kElement, kGroup = Dot::kGroup, kDepthStep = kGroup;
  static constexpr int kRows = TileRows, kVectors = TileVectors;

  template <int R, int V>
  static FASTGEMM_INLINE void run(Sum (&sums)[R][V], const Byte* const (&rows)[R], Index length,
                                  const Byte*& b, Index b_stride) {
    for (Index at = 0; at < length * kElement; at += 4, b += b_stride) {
      Bytes columns[V];
      FASTGEMM_UNROLL
      for (int v = 0; v < V; ++v) columns[v] = load(b + v * kVectorBytes);
      FASTGEMM_EACH_SUM(r, v) Dot::add(&sums[r][v], repeat_group<Dot>(rows[r] + at), columns[v]);
    }
  }
};

template <class Loop, int R, int V>
FASTGEMM_INLINE void add_start(typename Loop::Sum (&sums)[R][V], const Start& start, Index row, Index column) {
  using Sum = typename Loop::Sum;
  if (start.columns == nullptr) return;
  const auto* columns = static_cast<const std::int32_t*>(start.columns) + column;
  FASTGEMM_EACH_SUM(r, v) sums[r][v] += load<Sum>(columns + v * kLanes);
  if constexpr (Loop::kElement == 1) {
    if (start.rows != nullptr) {
      FASTGEMM_EACH_SUM(r, v) sums[r][v] += start.rows[row + r];
    }
    for (int p = 0; p < start.products; ++p) {
      FASTGEMM_EACH_SUM(r, v) {
        sums[r][v] += start.row_factors[p][row + r] * load<Ints>(start.column_factors[p] + column + v * kLanes);
      }
    }
  }
}

// The last vector of each row holds `last_bytes` bytes of sums.
template <class Sum, int R, int V>
FASTGEMM_INLINE void store_sums(Sum (&sums)[R][V], Byte* target, Index stride, Index last_bytes, bool accumulate) {
  const auto at = [&](int r, int v) { return target + r * stride + v * kVectorBytes; };
  if (accumulate) {
    FASTGEMM_EACH_SUM(r, v) {
      const bool whole = v < V - 1 || last_bytes == kVectorBytes;
      sums[r][v] += Sum(whole ? load(at(r, v)) : load_first(at(r, v), last_bytes & ~3));
    }
  }
  if (last_bytes == kVectorBytes) {
    FASTGEMM_EACH_SUM(r, v) store(at(r, v), sums[r][v]);
  } else {
    FASTGEMM_EACH_SUM(r, v) {
      if (v < V - 1) store(at(r, v), sums[r][v]);
      else store_first(at(r, v), Bytes(sums[r][v]), last_bytes & ~3);
    }
  }
}

// Rows `row` to `end` of one panel, in tiles of R rows by V vectors.
template <class Loop, int R, int V>
__attribute__((noinline)) void run_tiles(const MultiplyJob& __restrict job, const Byte* panel, Index column, Index row, Index end) {
  using Sum = typename Loop::Sum;
  const Index last_bytes = at_most<Index>((job.columns - column) * 4 - (V - 1) * kVectorBytes, kVectorBytes);
  for (; row < end; row += R) {
    Sum sums[R][V];
    const Byte* b = panel;
    const auto add_segment = [&](Index segment) __attribute__((always_inline)) {
      const Byte* rows[R];
      FASTGEMM_UNROLL
      for (int r = 0; r < R; ++r) rows[r] = job.a.pointers[segment * job.a.pitch + row + r];
      Loop::template run<R, V>(sums, rows, job.a.length, b, job.b.group_stride);
    };
    FASTGEMM_EACH_SUM(r, v) sums[r][v] = Sum{};
    if constexpr (Loop::Rows::kPaired) {
      // Paired tiles hold their sums in another order until the loop ends.
      add_segment(0);
      add_start<Loop>(sums, job.start, row, column);
    } else {
      add_start<Loop>(sums, job.start, row, column);
      for (Index segment = 0; segment < job.a.segments; ++segment) add_segment(segment);
    }
    store_sums(sums, job.sums + row * job.sums_stride + column * 4, job.sums_stride, last_bytes, job.accumulate);
  }
}

template <class Loop, int V, int R = Loop::kRows>
FASTGEMM_INLINE void run_edge_tile(const MultiplyJob& job, const Byte* panel, Index column, Index row, Index rows) {
  if (rows == R) return run_tiles<Loop, R, V>(job, panel, column, row, row + R);
  if constexpr (R > 1) run_edge_tile<Loop, V, R - 1>(job, panel, column, row, rows);
}

// Covers one panel with the largest tile, and steps down through the family at its edges.
template <class Loop, int V = Loop::kVectors>
FASTGEMM_INLINE void multiply_panel(const MultiplyJob& job, const Byte* panel, Index column) {
  if constexpr (V > 1) {
    if (job.columns - column <= (V - 1) * kLanes) return multiply_panel<Loop, V - 1>(job, panel, column);
  }
  constexpr int kRows = Loop::kRows;
  const Index left = job.rows % kRows;
  // Tiles of one or two rows wait on loads, so the last large tile gives them two of its rows.
  const bool share = kRows > 4 && job.rows > kRows && left > 0 && left <= 2;
  Index row = job.rows - left - (share ? kRows : 0);
  if (row > 0) run_tiles<Loop, kRows, V>(job, panel, column, 0, row);
  if (share) {
    run_edge_tile<Loop, V>(job, panel, column, row, kRows - 2);
    row += kRows - 2;
  }
  if (row < job.rows) run_edge_tile<Loop, V>(job, panel, column, row, job.rows - row);
}

// SafeLoop is a faster loop that is exact only on safe panels.
template <class Loop, class SafeLoop = void>
void multiply(const MultiplyJob& job) {
  constexpr int kColumns = Loop::kVectors * kLanes;
  for (Index p = 0; p * kColumns < job.columns; ++p) {
    const Byte* panel = job.b.data + p * job.b.panel_stride;
    if constexpr (!__is_same(SafeLoop, void)) {
      if (job.b.safe != nullptr && job.b.safe[p]) {
        multiply_panel<SafeLoop>(job, panel, p * kColumns);
        continue;
      }
    }
    multiply_panel<Loop>(job, panel, p * kColumns);
  }
}

}  // namespace
}  // namespace fastgemm
