// The loops around the tiles, as in Goto's algorithm. For each slice of the depth they pack a block
// of b, and then for each block of rows they run the tiles and finish the sums.
#include "ops/gemm/paths.h"
#include "ops/gemm/rows.h"
#include "ops/gemm/terms.h"
#include "weights/half.h"

namespace fastgemm {
namespace {

// Sums wait for the output stage in a block of L1 of about this many elements.
constexpr Index kBlockSums = 2 * kRowStep * kMaxPanelColumns;
// This few rows join the block before them. Alone they would read all of b for little work.
constexpr Index kSpareRows = 5;
// Tiles that write results themselves take this many columns in a call.
constexpr Index kDirectColumns = 1024;

// The block must hold the tallest stage with its spare rows, and the rows that fused tiles leave.
constexpr Index kBlockCapacity = (4 * kRowStep + kSpareRows) * kMaxPanelColumns;
static_assert(kBlockSums + kSpareRows * (kBlockSums / kRowStep) <= kBlockCapacity);
static_assert((kMaxTileRows - 1) * kDirectColumns <= kBlockCapacity);

class TileLoops {
 public:
  TileLoops(const Task& task, const Blocking& blocking)
      : task_(task),
        p_(task.product),
        gemm_(p_.engine().gemm),
        blocking_(blocking),
        terms_(task, shift_to(gemm_.unsigned_rows, p_.a_type),
               shift_to(gemm_.unsigned_columns, p_.b_type)) {}

  void run_span(const Slice& span, Index span_index) {
    Scratch& scratch = task_.scratch;
    const Range columns = task_.columns;
    if (terms_.need_row_sums()) row_sums_ = scratch.take_zeros<std::int32_t>(task_.rows.size());
    if (terms_.need_column_sums() && p_.panels == nullptr)
      column_sums_ = scratch.take_zeros<std::int32_t>(align_up(columns.size(), kMaxPanelColumns));
    if (task_.output.holds_sums()) {
      sums_ = p_.to.out.from(task_.rows.begin, columns.begin);
    } else if (span.elements() > blocking_.block_depth) {
      const Index stride = odd_stride(columns.size() * 4);
      sums_ = {scratch.take(task_.rows.size() * stride), stride, 4};
    } else {
      block_ = scratch.take(kBlockCapacity * 4);
      const StageKind* stage = task_.output.fusable_stage();
      if (stage != nullptr && span.elements() > 0 && p_.m >= 4 * gemm_.tile_rows)
        fused_ = gemm_.choose_fused(*stage);
    }
    for_each_slice(span, blocking_.block_depth, [&](const Slice& slice, bool first, bool last) {
      const Scratch::Scope scope(scratch);
      is_first_ = first;
      is_last_ = last;
      fetch_panels(slice);
      if (last) {
        const bool stored = p_.panels != nullptr && terms_.need_column_sums();
        terms_.set_columns(
            stored ? p_.panels->column_sums(span_index) + columns.begin : column_sums_,
            span.elements());
      }
      for_each_piece(
          task_.rows, blocking_.block_rows, [&](Range rows) { run_rows(rows, slice); }, kSpareRows);
    });
  }

 private:
  void fetch_panels(const Slice& slice) {
    if (p_.panels != nullptr) {
      b_ = p_.panels->panels(slice, task_.columns.begin);
      // A single tile reads the weights as one run, which the hardware prefetches well from a
      // cache.
      if (p_.m > gemm_.tile_rows || blocking_.in_memory) b_.ahead = b_.panel_stride;
      return;
    }
    const Index bytes = p_.n * 4, excess = -bytes & (p_.kernel->vector_bytes - 1);
    if (blocking_.b_in_place &&
        loose_rows(p_.b, p_.depth.length, bytes, excess) >= slice.begin + slice.length) {
      const Index width = Index{gemm_.panel_columns} * 4;
      b_ = {p_.b.at(slice.begin, task_.columns.begin), width, p_.b.row_stride, nullptr, 0};
      return;
    }
    const PanelLayout layout(*p_.kernel, p_.b_type, slice, task_.columns.size());
    bool* safe = layout.checks_safety() ? task_.scratch.take<bool>(layout.count()) : nullptr;
    if (safe != nullptr) std::fill_n(safe, layout.count(), true);
    b_ = layout.at(task_.scratch.take(layout.bytes()), safe);
    if (p_.halves != nullptr) return p_.halves->widen(slice, task_.columns, b_);
    layout.pack(p_.b.from(slice.begin, task_.columns.begin), slice.length, task_.columns.size(), b_,
                column_sums_, task_.scratch);
  }

  void run_rows(Range block, const Slice& slice) {
    const Scratch::Scope scope(task_.scratch);
    std::int32_t* row_sums =
        row_sums_ != nullptr ? row_sums_ + (block.begin - task_.rows.begin) : nullptr;
    a_ = slice.elements() > 0 ? tile_rows(task_, block, slice, row_sums, terms_.row_factor())
                              : RowTable{};
    first_row_ = block.begin;
    if (is_last_) terms_.set_rows(block, row_sums_);
    // Tiles that write results need no block of sums, and take one panel at a time themselves.
    const bool all_fused = can_fuse(task_.columns), direct = all_fused || task_.output.holds_sums();
    const Index height = direct ? block.size() : std::min(block.size(), blocking_.stage_rows);
    const Index width = direct
                            ? kDirectColumns
                            : std::max(kBlockSums / height & -kMaxPanelColumns, kMaxPanelColumns);
    for_each_piece(task_.columns, width, [&](Range columns) {
      const bool fuses = all_fused || can_fuse(columns);
      const auto run = [&](Range rows) {
        // Whole tiles finish in their registers, and the last few rows go through the block.
        const Index split = fuses ? rows.end - rows.size() % gemm_.tile_rows : rows.begin;
        if (split > rows.begin) run_fused({rows.begin, split}, columns);
        if (split < rows.end) run_unfused({split, rows.end}, columns);
      };
      for_each_piece(block, height, run, kSpareRows);
      task_.worker.did(block.size() * columns.size() * (slice.elements() + 16));
    });
  }

  Index panel_of(Index column) const {
    return (column - task_.columns.begin) >> __builtin_ctz(gemm_.panel_columns);
  }

  bool can_fuse(Range columns) const {
    if (fused_ == nullptr || b_.safe == nullptr) return fused_ != nullptr;
    return std::memchr(b_.safe + panel_of(columns.begin), 0,
                       ceil_div(columns.size(), gemm_.panel_columns)) == nullptr;
  }

  // It goes field by field, because copying a struct that was just written stalls the CPU for as
  // long as a small tile takes.
  MultiplyJob job_for(Range rows, Range columns, const Matrix& sums) const {
    const Index panel = panel_of(columns.begin);
    return {{a_.segments > 0 ? a_.pointers + (rows.begin - first_row_) : nullptr, a_.pitch,
             a_.segments, a_.length},
            {b_.data + panel * b_.panel_stride, b_.panel_stride, b_.depth_stride,
             b_.safe != nullptr ? b_.safe + panel : nullptr, b_.ahead},
            rows.size(),
            columns.size(),
            is_last_ ? terms_.at(rows.begin, columns.begin) : Start{},
            sums.data,
            sums.row_stride,
            !is_first_,
            flips_};
  }

  void run_unfused(Range rows, Range columns) {
    const Matrix sums =
        block_ != nullptr
            ? Matrix{block_, align_up(columns.size() * 4, p_.kernel->vector_bytes), 4}
            : sums_.from(rows.begin - task_.rows.begin, columns.begin - task_.columns.begin);
    gemm_.multiply(job_for(rows, columns, sums));
    if (is_last_ && !task_.output.holds_sums()) task_.output.take(rows, columns, sums);
  }

  void run_fused(Range rows, Range columns) {
    MultiplyJob job = job_for(rows, columns, {});
    if (job.start.columns == nullptr) job.start.columns = zeros();
    fused_(job,
           task_.output.stage_job(rows, columns, {}, p_.to.out.from(rows.begin, columns.begin)));
  }

  const Task& task_;
  const Product& p_;
  const GemmKernel& gemm_;
  const Blocking& blocking_;
  Terms terms_;
  bool flips_ = row_flip(p_) != 0;
  std::int32_t *row_sums_ = nullptr, *column_sums_ = nullptr;
  FusedMultiply fused_ = nullptr;
  Byte* block_ = nullptr;  // where the sums go if one slice finishes them
  Matrix sums_;            // and otherwise, for the whole task
  // The slice and the block of rows at hand.
  bool is_first_ = true, is_last_ = true;
  Panels b_{};
  RowTable a_{};
  Index first_row_ = 0;
};

}  // namespace

void run_tiles(Task& task, const Blocking& blocking) {
  Index index = 0;
  task.output.for_each_span(task.product.depth, task.rows, task.columns, [&](const Slice& span) {
    TileLoops(task, blocking).run_span(span, index++);
  });
}

}  // namespace fastgemm
