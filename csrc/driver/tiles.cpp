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
    if (terms_.need_row_sums())
      row_sums_ = scratch.take_zeros<std::int32_t>(task_.rows.size());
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
                          p_.b.row_stride, nullptr};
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
    const Panels panels{data, stride,
                        Index{engine_.panel_columns} * engine_.group * engine_.element_bytes, safe};
    if (column_sums_ != nullptr && !summed)
      add_column_sums(engine_, panels, padded, columns.size(), column_sums_, scratch);
    return panels;
  }

  void run_rows(Range rows, const Slice& slice, const Block& b, bool first, bool last) {
    const Scratch::Scope scope(task_.scratch);
    const RowSums row_sums{
        row_sums_ != nullptr ? row_sums_ + (rows.begin - task_.rows.begin) : nullptr, terms_.row_factor()};
    const RowTable a = slice.elements() > 0 ? tile_rows(task_, rows, slice, row_sums) : RowTable{};
    if (last) terms_.set_rows(rows, row_sums_);
    const Index work = slice.elements() + 16;
    run_columns({rows, {task_.columns.begin, b.split}, a, b.first}, first, last, work);
    if (b.split < task_.columns.end)
      run_columns({rows, {b.split, task_.columns.end}, a, b.rest}, first, last, work);
  }

  // Part of the result, with operands that start at its corner.
  struct Region {
    Range rows, columns;
    RowTable a;
    Panels b;
  };

  Region part_of(const Region& whole, Range rows, Range columns) const {
    Region part{rows, columns, whole.a, whole.b};
    const Index panels =
        (columns.begin - whole.columns.begin) >> __builtin_ctz(engine_.panel_columns);
    part.a.pointers += rows.begin - whole.rows.begin;
    part.b.data += panels * part.b.panel_stride;
    if (part.b.safe != nullptr) part.b.safe += panels;
    return part;
  }

  bool all_safe(const Region& r) const {
    return r.b.safe == nullptr ||
           std::memchr(r.b.safe, 0, ceil_div(r.columns.size(), engine_.panel_columns)) == nullptr;
  }

  void run_columns(const Region& region, bool first, bool last, Index work_per_sum) {
    // Tiles that write results need no block of sums, and take one panel at a time themselves.
    const bool direct = fused_ != nullptr ? all_safe(region) : output_.holds_sums();
    const Index height =
        direct ? region.rows.size() : std::min(region.rows.size(), blocking_.stage_rows);
    const Index width = direct
                            ? kDirectColumns
                            : std::max(kBlockSums / height & -kMaxPanelColumns, kMaxPanelColumns);
    for_each_piece(region.columns, width, [&](Range columns) {
      for_each_piece(region.rows, height, kSpareRows, [&](Range rows) {
        if (fused_ != nullptr)
          run_fused(part_of(region, rows, columns));
        else
          run_block(part_of(region, rows, columns), first, last);
      });
      task_.worker.did(region.rows.size() * columns.size() * work_per_sum);
    });
  }

  void run_block(const Region& r, bool first, bool last) {
    const Matrix sums =
        block_ != nullptr
            ? Matrix{block_, align_up(r.columns.size() * 4, p_.kernel->vector_bytes), 4}
            : sums_.from(r.rows.begin - task_.rows.begin, r.columns.begin - task_.columns.begin);
    const Start start = last ? terms_.at(r.rows.begin, r.columns.begin) : Start{};
    engine_.multiply({r.a, r.b, r.rows.size(), r.columns.size(), start, sums.data, sums.row_stride,
                      !first, flips_});
    if (last && !output_.holds_sums()) output_.take(r.rows, r.columns, sums.data, sums.row_stride);
  }

  // Whole tiles finish in their registers; the last few rows go the usual way.
  void run_fused(const Region& r) {
    const Range rows{r.rows.begin, r.rows.end - r.rows.size() % engine_.tile_rows};
    if (rows.size() == 0 || !all_safe(r)) return run_block(r, true, true);
    Start start = terms_.at(rows.begin, r.columns.begin);
    if (start.columns == nullptr) start.columns = zeros();
    fused_({r.a, r.b, rows.size(), r.columns.size(), start, nullptr, 0, false, flips_},
           output_.stage_job(rows, r.columns, {}, p_.out.from(rows.begin, r.columns.begin)));
    if (rows.end < r.rows.end) run_block(part_of(r, {rows.end, r.rows.end}, r.columns), true, true);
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
