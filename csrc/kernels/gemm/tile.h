// The GEMM micro-kernels: register tiles of every size, from one row by one vector up to an
// instruction set's largest.
//
// A Loop supplies the innermost loop and its shape:
//
//   Sum, kElement           as for a Dot
//   kInterleave, kDepthStep as in GemmKernel
//   kRows, kVectors         the largest tile
//   Rows                    the layout of the left operand, like PlainRows in pack_rows.h
//   Order                   the layout of the sums, like PlainOrder below
//   run<R, V>(sums, rows, length, b, b_stride, ahead)
//                           adds one segment of the rows, and advances b past it
//   run<R, V, true>(...)    the same, flipping the rows; only if Rows::kTileFlips
#pragma once

#include "kernels/gemm/pack_rows.h"
#include "kernels/simd/dot.h"

namespace fastgemm {
namespace {

// Where a tile's sums lie in its registers: here sums[r][v] is vector v of row r.
struct PlainOrder {
  static constexpr int rows_held(int rows) { return rows; }

  // Per-column and per-row values, as they line up with sums[r][v].
  static FASTGEMM_INLINE Ints columns(const std::int32_t* values, int /*r*/, int v) {
    return load<Ints>(values + v * kLanes);
  }
  static FASTGEMM_INLINE Ints rows(const std::int32_t* values, int r) {
    return splat<Ints>(values[r]);
  }

  template <class Sums>
  static FASTGEMM_INLINE void make_plain(Sums& /*sums*/) {}
};

template <class Loop, bool Fused, int R, int V>
FASTGEMM_INLINE void start_sums(typename Loop::Sum (&sums)[R][V], const Start& start, Index row,
                                Index column) {
  using Sum = typename Loop::Sum;
  using Order = typename Loop::Order;
  if (!Fused && start.columns == nullptr) {
    FASTGEMM_EACH_SUM (r, v) sums[r][v] = Sum{};
    return;
  }
  const auto start_from = [&](bool with_rows) FASTGEMM_INLINED {
    const auto* columns = opaque(start.columns + column);
    FASTGEMM_EACH_SUM (r, v) {
      sums[r][v] = Sum(Order::columns(columns, r, v) +
                       (with_rows ? Order::rows(start.rows + row, r) : Ints{}));
    }
  };
  // The usual cases each set the registers in one go, which keeps GCC from copying them around.
  if (__builtin_expect((start.rows != nullptr) & (start.products == 0), 1)) return start_from(true);
  start_from(false);
  if constexpr (Loop::kElement == 1) {
    if (__builtin_expect(start.products == 0, 1)) return;
    if (start.rows != nullptr) {
      FASTGEMM_EACH_SUM (r, v) sums[r][v] += Order::rows(start.rows + row, r);
    }
    FASTGEMM_UNROLL
    for (int p = 0; p < 2; ++p) {
      if (p == start.products) break;
      const std::int32_t *left = opaque(start.row_factors[p]) + row,
                         *right = opaque(start.column_factors[p]) + column;
      FASTGEMM_EACH_SUM (r, v) sums[r][v] += Order::rows(left, r) * Order::columns(right, r, v);
    }
  }
}

// Computes the tile of Height rows at (row, column), and hands its sums to finish().
template <class Loop, int Height, int V, bool Fused, class Finish>
FASTGEMM_INLINE void run_tile(const MultiplyJob& job, const Byte* panel, Index row, Index column,
                              Finish finish) {
  constexpr int R = Loop::Order::rows_held(Height);
  // The first four tiles of a panel prefetch the next, taking turns at the two halves of each step.
  const Index ahead = row < 4 * R ? job.b.ahead ^ (row == R || row == 3 * R ? 128 : 0) : 0;
  const Index b_stride =
      Loop::kElement == 1 ? Loop::kVectors * kLanes * Loop::kInterleave : job.b.depth_stride;
  typename Loop::Sum sums[R][V];
  start_sums<Loop, Fused>(sums, job.start, row, column);
  const Byte* const* pointers = job.a.pointers + row;
  if (Fused && (job.a.segments <= 0 || job.a.length <= 0)) __builtin_unreachable();
  for (Index left = job.a.segments; left != 0; --left, pointers += job.a.pitch) {
    const Byte* rows[R];
    FASTGEMM_UNROLL
    for (int r = 0; r < R; ++r) rows[r] = pointers[r];
    if constexpr (Loop::Rows::kTileFlips) {
      if (job.flip) {
        Loop::template run<R, V, true>(sums, rows, job.a.length, panel, b_stride, ahead);
        continue;
      }
    }
    Loop::template run<R, V>(sums, rows, job.a.length, panel, b_stride, ahead);
  }
  Loop::Order::make_plain(sums);
  finish(sums);
}

// Unless it is Whole, the last vector of each row holds only `last_bytes` bytes of sums.
template <int R, int V, bool Whole, class Sum>
FASTGEMM_INLINE void store_sums(Sum (*sums)[V], Byte* target, Index stride, Index last_bytes,
                                bool accumulate) {
  const auto each_row = [&](auto action) FASTGEMM_INLINED {
    Byte* row = opaque(target);
    FASTGEMM_UNROLL
    for (int r = 0; r < R; ++r, row = opaque(row + stride)) action(sums[r], row);
  };
  constexpr Index kLast = (V - 1) * kVectorBytes;
  if (accumulate) {
    each_row([&](Sum* v, const Byte* row) FASTGEMM_INLINED {
      FASTGEMM_UNROLL
      for (int i = 0; i < V - 1; ++i) v[i] += load<Sum>(row + i * kVectorBytes);
      v[V - 1] += Sum(Whole ? load(row + kLast) : load_first(row + kLast, last_bytes & ~3));
    });
  }
  each_row([&](Sum* v, Byte* row) FASTGEMM_INLINED {
    store_each<Whole ? V : V - 1>(row, v);
    if (!Whole) store_first(row + kLast, Bytes(v[V - 1]), last_bytes & ~3);
  });
}

// Panels `first` to `last`, all as wide as each other.
struct PanelRun {
  Index first, last;
};

// Rows `begin` to `end`, in tiles of R rows by V vectors.
template <class Loop, int R, int V>
__attribute__((noinline)) void run_tiles(const MultiplyJob& shared, PanelRun panels, Index begin,
                                         Index end) {
  const MultiplyJob job = shared;
  constexpr Index kColumns = Loop::kVectors * kLanes;
  const Index last_bytes = at_most<Index>(
      (job.columns - panels.first * kColumns) * 4 - (V - 1) * kVectorBytes, kVectorBytes);
  for (Index p = panels.first; p <= panels.last; ++p) {
    for (Index row = begin; row < end; row += R) {
      const auto finish = [&](auto& sums) FASTGEMM_INLINED {
        Byte* target = job.sums + row * job.sums_stride + p * kColumns * 4;
        if (last_bytes == kVectorBytes)
          return store_sums<R, V, true>(sums, target, job.sums_stride, last_bytes, job.accumulate);
        store_sums<R, V, false>(sums, target, job.sums_stride, last_bytes, job.accumulate);
      };
      run_tile<Loop, R, V, false>(job, job.b.data + p * job.b.panel_stride, row, p * kColumns,
                                  finish);
    }
  }
}

template <class Loop, int V, int R = Loop::kRows>
FASTGEMM_INLINE void run_edge_tile(const MultiplyJob& job, PanelRun panels, Index row, Index rows) {
  if (rows == R) return run_tiles<Loop, R, V>(job, panels, row, row + R);
  if constexpr (R > 1) run_edge_tile<Loop, V, R - 1>(job, panels, row, rows);
}

// Covers panels with the largest tile, and their edges with smaller ones.
template <class Loop, int V = Loop::kVectors>
FASTGEMM_INLINE void multiply_panels(const MultiplyJob& job, PanelRun panels) {
  if constexpr (V > 1) {
    const Index columns = job.columns - panels.first * Loop::kVectors * kLanes;
    if (columns <= (V - 1) * kLanes) return multiply_panels<Loop, V - 1>(job, panels);
  }
  const Index row = job.rows - job.rows % Loop::kRows;
  if (row > 0) run_tiles<Loop, Loop::kRows, V>(job, panels, 0, row);
  if (row < job.rows) run_edge_tile<Loop, V>(job, panels, row, job.rows - row);
}

// SafeLoop is a faster loop that is exact only on safe panels, or else the same as Loop.
template <class Loop, class SafeLoop>
void multiply(const MultiplyJob& job) {
  constexpr int kColumns = Loop::kVectors * kLanes;
  const auto is_safe = [&](Index p) {
    return !kSame<Loop, SafeLoop> && job.b.safe != nullptr && job.b.safe[p];
  };
  // Whole panels go in one call if one height of tile covers the rows. With two heights, each panel
  // must be finished while it is in cache.
  const Index joinable =
      job.rows <= Loop::kRows || job.rows % Loop::kRows == 0 ? job.columns / kColumns : 0;
  for (Index p = 0; p * kColumns < job.columns;) {
    PanelRun panels{p, p};
    while (panels.last + 1 < joinable && is_safe(panels.last + 1) == is_safe(p)) ++panels.last;
    if (is_safe(p))
      multiply_panels<SafeLoop>(job, panels);
    else
      multiply_panels<Loop>(job, panels);
    p = panels.last + 1;
  }
}

}  // namespace
}  // namespace fastgemm
