#include "driver/output.h"
#include "driver/packed.h"
#include "driver/paths.h"
#include "driver/rows.h"
#include "driver/terms.h"

namespace fastgemm {
namespace {

// Sums wait for the output stage in a block of L1 of about this many elements.
constexpr Index kBlockSums = 2 * kRowStep * kMaxPanelColumns;

// Too few for a block of their own: alone they would read all of b for little work.
constexpr Index kSpareRows = 5;

// The sums of the rows that whole tiles leave over must still fit the block.
constexpr Index kDirectColumns = 1024;

// A task's columns of one slice of b. Those from `split` on are in `rest`.
struct Block {
  Panels first;
  Index split;
  Panels rest;
};

class TileLoops {
 public:
  TileLoops(const Task& task, const Blocking& blocking, Output& output)
      : task_(task),
        p_(task.product),
        engine_(p_.engine()),
        blocking_(blocking),
        output_(output),
        terms_(task, shift_to(engine_.unsigned_rows, p_.a_type),
               shift_to(engine_.unsigned_columns, p_.b_type)) {}

  void run_span(const Slice& span, Index span_index) {
    Scratch& scratch = task_.scratch;
    if (blocking_.packs_b && span.elements() <= blocking_.block_depth) terms_.use_spare_lane();
    if (terms_.need_row_sums()) row_sums_ = scratch.take_zeros<std::int32_t>(task_.rows.size());
    if (terms_.need_column_sums() && p_.packed == nullptr)
      column_sums_ =
          scratch.take_zeros<std::int32_t>(align_up(task_.columns.size(), kMaxPanelColumns));
    if (output_.holds_sums()) {
      sums_ = p_.out.from(task_.rows.begin, task_.columns.begin);
    } else if (span.elements() > blocking_.block_depth) {
      const Index stride = align_up(task_.columns.size() * 4, 64) | 64;
      sums_ = {scratch.take(task_.rows.size() * stride), stride, 4};
    } else {
      block_ = scratch.take(2 * kBlockSums * 4);  // with room for spare rows
      if (blocking_.fuses) fused_ = output_.fused_multiply();
    }
    for_each_slice(span, blocking_.block_depth, [&](const Slice& slice, bool first, bool last) {
      const Scratch::Scope scope(scratch);
      const Block b = fetch_block(slice);
      if (last) {
        const bool stored = p_.packed != nullptr && terms_.need_column_sums();
        terms_.set_columns(
            stored ? p_.packed->column_sums(span_index) + task_.columns.begin : column_sums_,
            span.elements());
      }
      for_each_piece(task_.rows, blocking_.block_rows, kSpareRows,
                     [&](Range rows) { run_rows(rows, slice, b, first, last); });
    });
  }

 private:
  Block fetch_block(const Slice& slice) {
    const Range columns = task_.columns;
    if (p_.packed != nullptr) return {p_.packed->panels(slice, columns.begin), columns.end, {}};
    if (blocking_.packs_b) return {pack(slice, columns), columns.end, {}};
    // Row-major float32 is a panel already, but for a last one that would be read past its end.
    const Index ragged = columns.size() * 4 % p_.kernel->vector_bytes != 0
                             ? columns.size() % engine_.panel_columns
                             : 0;
    const Panels in_place{p_.b.at(slice.begin, columns.begin), Index{engine_.panel_columns} * 4,
                          p_.b.row_stride, nullptr, Index{engine_.panel_columns} * 4};
    return {in_place, columns.end - ragged,
            ragged > 0 ? pack(slice, {columns.end - ragged, columns.end}) : Panels{}};
  }

  Panels pack(const Slice& slice, Range columns) {
    Scratch& scratch = task_.scratch;
    const Index padded = align_up(slice.length, engine_.depth_step),
                stride = panel_stride(engine_, padded);
    const Index count = ceil_div(columns.size(), engine_.panel_columns);
    Byte* data = scratch.take(count * stride);
    const bool summed =
        pack_panels(*p_.kernel, p_.b_type, p_.b.from(slice.begin, columns.begin), slice.length,
                    columns.size(), data, stride, column_sums_, scratch);
    terms_.fill_spare_lane(data, slice.length);
    bool* safe = engine_.is_safe != nullptr ? scratch.take<bool>(count) : nullptr;
    if (safe != nullptr) check_panels(engine_, data, stride, padded, columns.size(), safe);
    const Panels panels{data, stride, group_stride(engine_), safe, 0};
    if (column_sums_ != nullptr && !summed)
      add_column_sums(engine_, panels, padded, columns.size(), column_sums_, scratch);
    return panels;
  }

  void run_rows(Range rows, const Slice& slice, const Block& b, bool first, bool last) {
    const Scratch::Scope scope(task_.scratch);
    const RowSums row_sums{
        row_sums_ != nullptr ? row_sums_ + (rows.begin - task_.rows.begin) : nullptr,
        terms_.row_factor()};
    const RowTable a = slice.elements() > 0 ? tile_rows(task_, rows, slice, row_sums) : RowTable{};
    if (last) terms_.set_rows(rows, row_sums_);
    const Index work = slice.elements() + 16;
    run_region({rows, {task_.columns.begin, b.split}, a, b.first, first, last}, work);
    if (b.split < task_.columns.end)
      run_region({rows, {b.split, task_.columns.end}, a, b.rest, first, last}, work);
  }

  // One slice of part of the result, with operands that start at its corner.
  struct Region {
    Range rows, columns;
    const RowTable& a;
    const Panels& b;
    bool first, last;
  };

  Index panels_before(const Region& r, Index column) const {
    return (column - r.columns.begin) >> __builtin_ctz(engine_.panel_columns);
  }

  // Field by field: copying a struct that was just written stalls for as long as a small tile
  // takes.
  MultiplyJob job_for(const Region& r, Range rows, Range columns, Byte* sums, Index stride) const {
    const Index panel = panels_before(r, columns.begin);
    return {
        {r.a.pointers + (rows.begin - r.rows.begin), r.a.pitch, r.a.segments, r.a.length},
        {r.b.data + panel * r.b.panel_stride, r.b.panel_stride, r.b.group_stride,
         r.b.safe != nullptr ? r.b.safe + panel : nullptr, blocking_.prefetches_b ? r.b.ahead : 0},
        rows.size(),
        columns.size(),
        r.last ? terms_.at(rows.begin, columns.begin) : Start{},
        sums,
        stride,
        !r.first,
        flips_,
        blocking_.far_results && (sums == nullptr || output_.holds_sums())};
  }

  bool all_safe(const Region& r, Range columns) const {
    return r.b.safe == nullptr ||
           std::memchr(r.b.safe + panels_before(r, columns.begin), 0,
                       ceil_div(columns.size(), engine_.panel_columns)) == nullptr;
  }

  void run_region(const Region& r, Index work_per_sum) {
    const bool all_fused = fused_ != nullptr && all_safe(r, r.columns);
    // Tiles that write results need no block of sums, and take one panel at a time themselves.
    const bool direct = all_fused || output_.holds_sums();
    const Index height = direct ? r.rows.size() : std::min(r.rows.size(), blocking_.stage_rows);
    const Index width = direct
                            ? kDirectColumns
                            : std::max(kBlockSums / height & -kMaxPanelColumns, kMaxPanelColumns);
    for_each_piece(r.columns, width, [&](Range columns) {
      const bool fuses = all_fused || (fused_ != nullptr && all_safe(r, columns));
      for_each_piece(r.rows, height, kSpareRows, [&](Range rows) {
        // Whole tiles finish in their registers; the last few rows go the usual way.
        const Index split = fuses ? rows.end - rows.size() % engine_.tile_rows : rows.begin;
        if (split > rows.begin) run_fused(r, {rows.begin, split}, columns);
        if (split < rows.end) run_block(r, {split, rows.end}, columns);
      });
      task_.worker.did(r.rows.size() * columns.size() * work_per_sum);
    });
  }

  void run_block(const Region& r, Range rows, Range columns) {
    const Matrix sums =
        block_ != nullptr
            ? Matrix{block_, align_up(columns.size() * 4, p_.kernel->vector_bytes), 4}
            : sums_.from(rows.begin - task_.rows.begin, columns.begin - task_.columns.begin);
    engine_.multiply(job_for(r, rows, columns, sums.data, sums.row_stride));
    if (r.last && !output_.holds_sums()) output_.take(rows, columns, sums.data, sums.row_stride);
  }

  void run_fused(const Region& r, Range rows, Range columns) {
    MultiplyJob job = job_for(r, rows, columns, nullptr, 0);
    if (job.start.columns == nullptr) job.start.columns = zeros();
    fused_(job, output_.stage_job(rows, columns, {}, p_.out.from(rows.begin, columns.begin)));
  }

  const Task& task_;
  const Product& p_;
  const Engine& engine_;
  const Blocking& blocking_;
  Output& output_;
  Terms terms_;
  bool flips_ = row_flip(p_) != 0;
  std::int32_t* row_sums_ = nullptr;
  std::int32_t* column_sums_ = nullptr;
  FusedMultiply fused_ = nullptr;
  Byte* block_ = nullptr;  // where sums go if one slice finishes them
  Matrix sums_;            // and otherwise, for the whole task
};

}  // namespace

void run_tiles(const Task& task, const Blocking& blocking) {
  Output output(task);
  Index index = 0;
  output.for_each_span(
      [&](const Slice& span) { TileLoops(task, blocking, output).run_span(span, index++); });
}

}  // namespace fastgemm
