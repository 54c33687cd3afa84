// The tile family: every size from one row by one vector up to an instruction set's largest.
//
// A Loop supplies the innermost loop and its shape:
//
//   Sum, kElement, kGroup   as for a Dot
//   kRows, kVectors         the largest tile
//   kDepthStep              the depth that one step consumes
//   Rows                    the layout of the left operand, like PlainRows in pack_rows.h
//   Order                   the layout of the sums, like PlainOrder below
//   run<R, V>(sums, rows, length, b, b_stride, ahead)
//                           adds one segment and advances b; b + ahead is worth prefetching, unless
//                           near
//   run<R, V, true>(...)    the same, flipping the rows; only if Rows::kTileFlips
#pragma once

#include "kernels/dot.h"
#include "kernels/pack_rows.h"

namespace fastgemm {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name the loop variables
#define FASTGEMM_EACH_SUM(r, v)               \
  FASTGEMM_UNROLL                             \
  for (int r = 0; r < R; ++r) FASTGEMM_UNROLL \
  for (int v = 0; v < V; ++v)
// NOLINTEND(bugprone-macro-parentheses)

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

// For instruction sets that broadcast from memory at no cost.
template <class Dot, int TileRows, int TileVectors, class RowLayout = PlainRows>
struct BroadcastLoop {
  using Sum = typename Dot::Sum;
  using Rows = RowLayout;
  using Order = PlainOrder;
  static constexpr int kElement = Dot::kElement, kGroup = Dot::kGroup, kDepthStep = kGroup;
  static constexpr int kRows = TileRows, kVectors = TileVectors;

  // These tiles outrun the hardware's prefetcher. Those that mostly come alone stream their own
  // panel; whole ones fetch half of what lies ahead.
  template <int R>
  static FASTGEMM_INLINE void prefetch(const Byte* b, Index ahead) {
    FASTGEMM_UNROLL
    for (int line = 0; line < 4; ++line) {
      if (R <= 2 || (R > 4 && R != kRows)) __builtin_prefetch(b + 4096 + 64 * line);
      if (R == kRows && line < 2) __builtin_prefetch(b + ahead + 64 * line, 0, 2);
    }
  }

  // Adds one group of depths to Count vectors of each row, from First on.
  template <bool Flip, int First, int Count, int R, int V>
  static FASTGEMM_INLINE void step(Sum (&sums)[R][V], const Byte* const (&rows)[R], Index at,
                                   const Byte* b) {
    Bytes columns[Count];
    FASTGEMM_UNROLL
    for (int v = 0; v < Count; ++v) columns[v] = load(b + (First + v) * kVectorBytes);
    FASTGEMM_UNROLL
    for (int r = 0; r < R; ++r) {
      const auto group = Unsigneds(repeat_group<Dot>(rows[r] + at));
      FASTGEMM_UNROLL
      for (int v = 0; v < Count; ++v)
        Dot::add(&sums[r][First + v], Bytes(Flip ? group ^ 0x80808080U : group), columns[v]);
    }
  }

  template <int R, int V, bool Flip = false>
  static FASTGEMM_INLINE void run(Sum (&sums)[R][V], const Byte* const (&rows)[R], Index length,
                                  const Byte*& b, Index b_stride, Index ahead) {
    const auto loop = [&](bool prefetches) __attribute__((always_inline)) {
      for (Index at = 0; at < length * kElement; at += 4, b += b_stride) {
        if (prefetches) prefetch<R>(b, ahead);
        if constexpr ((R + 1) * V < kRegisters) {
          step<Flip, 0, V>(sums, rows, at, b);
        } else {
          // With registers for only half of the columns, the rows must be loaded twice.
          step<Flip, 0, V / 2>(sums, rows, at, b);
          asm volatile("" : "+r"(at));
          step<Flip, V / 2, V / 2>(sums, rows, at, b);
        }
      }
    };
    // Even prefetches that find their lines cost some hundredths.
    if (kVectorBytes == 64 && V == 4 && (R <= 2 || R > 4) && ahead >= kVectors * kVectorBytes)
      return loop(true);
    loop(false);
  }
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
  const auto start_from = [&](bool with_rows) __attribute__((always_inline)) {
    const auto* columns = opaque(static_cast<const std::int32_t*>(start.columns) + column);
    FASTGEMM_EACH_SUM (r, v) {
      sums[r][v] = Sum(Order::columns(columns, r, v) +
                       (with_rows ? Order::rows(start.rows + row, r) : Ints{}));
    }
  };
  if constexpr (Loop::kElement != 1) {
    start_from(false);
  } else {
    if (__builtin_expect((start.rows != nullptr) & (start.products == 0), 1))
      return start_from(true);
    start_from(false);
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

// Panels of narrower vectors seldom hold all of b.
template <class Loop>
constexpr bool kSpareLane = Loop::kElement == 1 && kVectorBytes == 64;

// Computes the tile of Height rows at (row, column), and hands its sums to finish().
template <class Loop, int Height, int V, bool Fused, class Finish>
FASTGEMM_INLINE void run_tile(const MultiplyJob& job, const Byte* panel, Index row, Index column,
                              Index ahead, Finish finish) {
  constexpr int R = Loop::Order::rows_held(Height);
  // Only float32 is ever read unpacked.
  const Index b_stride =
      Loop::kElement == 1 ? Loop::kVectors * kLanes * Loop::kGroup : job.b.group_stride;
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
  if constexpr (kSpareLane<Loop>) {
    if (job.start.from_spare_lane) {
      FASTGEMM_UNROLL
      for (int r = 0; r < R; ++r) {
        const Ints term = splat<Ints>(sums[r][V - 1][kLanes - 1]);
        FASTGEMM_UNROLL
        for (int v = 0; v < V; ++v) sums[r][v] -= term;
      }
    }
  }
  finish(sums);
}

// Unless it is Whole, the last vector of each row holds only `last_bytes` bytes of sums.
template <int R, int V, bool Whole, class Sum>
FASTGEMM_INLINE void store_sums(Sum (*sums)[V], Byte* target, Index stride, Index last_bytes,
                                bool accumulate) {
  const auto each_row = [&](auto action) __attribute__((always_inline)) {
    Byte* row = opaque(target);
    FASTGEMM_UNROLL
    for (int r = 0; r < R; ++r, row = opaque(row + stride)) action(sums[r], row);
  };
  constexpr Index kLast = (V - 1) * kVectorBytes;
  if (accumulate) {
    each_row([&](Sum* v, const Byte* row) __attribute__((always_inline)) {
      FASTGEMM_UNROLL
      for (int i = 0; i < V - 1; ++i) v[i] += load<Sum>(row + i * kVectorBytes);
      v[V - 1] += Sum(Whole ? load(row + kLast) : load_first(row + kLast, last_bytes & ~3));
    });
  }
  each_row([&](Sum* v, Byte* row) __attribute__((always_inline)) {
    store_each<Whole ? V : V - 1>(row, v);
    if (!Whole) store_first(row + kLast, Bytes(v[V - 1]), last_bytes & ~3);
  });
}

// The first tiles of a panel take turns at fetching half of the next. Later ones would only lose
// time by it.
template <int R>
FASTGEMM_INLINE Index ahead_of(const MultiplyJob& job, Index rows_done) {
  return rows_done < 4 * R ? job.b.ahead ^ (rows_done == R || rows_done == 3 * R ? 128 : 0) : 0;
}

// On x86, results that miss the cache hold up the next tile.
template <int R, int RowBytes>
FASTGEMM_INLINE void prefetch_results(const MultiplyJob& job, const Byte* row, Index stride) {
  if (kVectorBytes == 16 || !job.far_results) return;
  FASTGEMM_UNROLL
  for (int r = 0; r < R; ++r, row = opaque(row + stride)) {
    FASTGEMM_UNROLL
    for (int at = 63; at < RowBytes; at += 64) __builtin_prefetch(row + at, 1);
  }
}

// Panels `first` to `last`, all as wide as each other.
struct PanelRun {
  Index first, last;
};

// Rows `begin` to `end`, in tiles of R rows by V vectors.
template <class Loop, int R, int V>
__attribute__((noinline, aligned(V == Loop::kVectors ? kHotAlignment : 16))) void run_tiles(
    const MultiplyJob& shared, PanelRun panels, Index begin, Index end) {
  const MultiplyJob job = shared;  // a local that the stores cannot alias
  constexpr Index kColumns = Loop::kVectors * kLanes;
  const Index last_bytes = at_most<Index>(
      (job.columns - panels.first * kColumns) * 4 - (V - 1) * kVectorBytes, kVectorBytes);
  for (Index p = panels.first; p <= panels.last; ++p) {
    for (Index row = begin; row < end; row += R) {
      const auto corner = [&]() __attribute__((always_inline)) {
        return job.sums + row * job.sums_stride + p * kColumns * 4;
      };
      prefetch_results<R, V * kVectorBytes>(job, corner(), job.sums_stride);
      run_tile<Loop, R, V, false>(
          job, job.b.data + p * job.b.panel_stride, row, p * kColumns,
          ahead_of<R>(job, row - begin), [&](auto& sums) __attribute__((always_inline)) {
            Byte* target = corner();
            if (last_bytes == kVectorBytes)
              return store_sums<R, V, true>(sums, target, job.sums_stride, last_bytes,
                                            job.accumulate);
            store_sums<R, V, false>(sums, target, job.sums_stride, last_bytes, job.accumulate);
          });
    }
  }
}

template <class Loop, int V, int R = Loop::kRows>
FASTGEMM_INLINE void run_edge_tile(const MultiplyJob& job, PanelRun panels, Index row, Index rows) {
  if (rows == R) return run_tiles<Loop, R, V>(job, panels, row, row + R);
  if constexpr (R > 1) run_edge_tile<Loop, V, R - 1>(job, panels, row, rows);
}

// Covers panels with the largest tile, and steps down through the family at their edges.
template <class Loop, int V = Loop::kVectors>
FASTGEMM_INLINE void multiply_panels(const MultiplyJob& job, PanelRun panels) {
  if constexpr (V > 1) {
    const Index columns = job.columns - panels.first * Loop::kVectors * kLanes;
    if (columns <= (V - 1) * kLanes) return multiply_panels<Loop, V - 1>(job, panels);
  }
  constexpr int kRows = Loop::kRows;
  // Two short tiles would wait for the panel in turn, and these registers just hold one more row.
  if constexpr (kVectorBytes == 64) {
    if (job.rows == kRows + 1) return run_tiles<Loop, kRows + 1, V>(job, panels, 0, job.rows);
  }
  const Index left = job.rows % kRows;
  // Tiles of one or two rows wait on loads, so the last large tile gives them two of its rows.
  const bool share = kRows > 4 && job.rows > kRows && left > 0 && left <= 2;
  Index row = job.rows - left - (share ? kRows : 0);
  if (row > 0) run_tiles<Loop, kRows, V>(job, panels, 0, row);
  if (share) {
    run_edge_tile<Loop, V>(job, panels, row, kRows - 2);
    row += kRows - 2;
  }
  if (row < job.rows) run_edge_tile<Loop, V>(job, panels, row, job.rows - row);
}

// SafeLoop is a faster loop that is exact only on safe panels, or else the same as Loop.
template <class Loop, class SafeLoop>
void multiply(const MultiplyJob& job) {
  constexpr int kColumns = Loop::kVectors * kLanes;
  const auto is_safe = [&](Index p) {
    return !__is_same(Loop, SafeLoop) && job.b.safe != nullptr && job.b.safe[p];
  };
  // With tiles of two heights, each panel must be finished while it is in cache.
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
