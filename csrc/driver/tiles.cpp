#include "driver/output.h"
#include "driver/packed.h"
#include "driver/paths.h"
#include "driver/rows.h"
#include "driver/terms.h"

namespace fastgemm {
namespace {

// Sums wait for the output stage in a block of L1 of this many elements and at most this many rows.
constexpr Index kBlockSums = 48 * kMaxPanelColumns;
constexpr Index kBlockRows = 48;

// A task's columns of one slice of b. Those from `split` on are in `rest`.
struct Block {
  Panels first;
  Index split;
  Panels rest;
};

class TileLoops {
 public:
  TileLoops(const Task& task, const Blocking& blocking, Output& output)
      : task_(task), p_(task.product), engine_(p_.engine()), blocking_(blocking), output_(output),
        terms_(task, shift_to(engine_.unsigned_rows, p_.a_type), shift_to(false, p_.b_type)) {}

  void run_span(Slice span, Index span_index) {
    Scratch& scratch = task_.scratch;
    if (terms_.need_row_sums()) row_sums_ = scratch.take_zeros<std::int32_t>(task_.rows.size() + kRowBundle);
    if (terms_.need_column_sums() && p_.packed == nullptr) column_sums_ = scratch.take_zeros<std::int32_t>(task_.columns.size());
    if (output_.holds_sums()) {
      sums_ = p_.out.from(task_.rows.begin, task_.columns.begin);
    } else if (span.elements() > blocking_.block_depth) {
      const Index stride = align_up(task_.columns.size() * 4, 64) | 64;
      sums_ = {scratch.take(task_.rows.size() * stride), stride, 4};
    } else {
      block_ = scratch.take(kBlockSums * 4);
    }
    for_each_slice(span, blocking_.block_depth, [&](Slice slice, bool first, bool last) {
      const Scratch::Scope scope(scratch);
      const Block b = fetch_block(slice);
      if (last) {
        const bool stored = p_.packed != nullptr && terms_.need_column_sums();
        terms_.set_columns(stored ? p_.packed->column_sums(span_index) + task_.columns.begin : column_sums_, span.elements());
      }
      for_each_piece(task_.rows, blocking_.block_rows, [&](Range rows) { run_rows(rows, slice, b, first, last); });
    });
  }

 private:
  Block fetch_block(Slice slice) {
    const Range columns = task_.columns;
    if (p_.packed != nullptr) return {p_.packed->panels(slice, columns.begin), columns.end, {}};
    if (blocking_.packs_b) return {pack(slice, columns), columns.end, {}};
    // Row-major float32 is a panel already, but for a last one that would be read past its end.
    const Index ragged = columns.size() * 4 % p_.kernel->vector_bytes != 0 ? columns.size() % engine_.panel_columns : 0;
    const Panels in_place{p_.b.at(slice.begin, columns.begin), Index{engine_.panel_columns} * 4, p_.b.row_stride, nullptr};
    return {in_place, columns.end - ragged, ragged > 0 ? pack(slice, {columns.end - ragged, columns.end}) : Panels{}};
  }

  Panels pack(Slice slice, Range columns) {
    Scratch& scratch = task_.scratch;
    const Index padded = align_up(slice.length, engine_.depth_step), stride = panel_stride(engine_, padded);
    const Index count = ceil_div(columns.size(), engine_.panel_columns);
    Byte* data = scratch.take(count * stride);
    pack_panels(*p_.kernel, p_.b_type, p_.b.from(slice.begin, columns.begin), slice.length, columns.size(), data, stride, scratch);
    bool* safe = engine_.is_safe != nullptr ? scratch.take<bool>(count) : nullptr;
    if (safe != nullptr) check_panels(engine_, data, stride, padded, columns.size(), safe);
    const Panels panels{data, stride, Index{engine_.panel_columns} * engine_.group * engine_.element_bytes, safe};
    if (column_sums_ != nullptr) add_column_sums(engine_, panels, padded, columns.size(), column_sums_, scratch);
    return panels;
  }

  void run_rows(Range rows, Slice slice, const Block& b, bool first, bool last) {
    const Scratch::Scope scope(task_.scratch);
    RowTable a{nullptr, 0, 0, 0};
    if (slice.elements() > 0) {
      a = tile_rows(task_, rows, slice, row_sums_ != nullptr ? row_sums_ + (rows.begin - task_.rows.begin) : nullptr);
    } else {
      a.pointers = task_.scratch.take_zeros<const Byte*>(rows.size());
    }
    if (last) terms_.set_rows(rows, row_sums_);
    const Index width = kBlockSums / std::min(rows.size(), kBlockRows) & -kMaxPanelColumns;
    const auto run_columns = [&](Range all, Panels panels) {
      const Index panel_count = all.size() > width ? width / engine_.panel_columns : 0;
      for_each_piece(all, width, [&](Range columns) {
        for_each_piece(rows, kBlockRows, [&](Range some) {
          run_block(some, columns, {a.pointers + (some.begin - rows.begin), a.pitch, a.segments, a.length}, panels, first, last);
        });
        task_.worker.did(rows.size() * columns.size() * (slice.elements() + 16));
        panels.data += panel_count * panels.panel_stride;
        if (panels.safe != nullptr) panels.safe += panel_count;
      });
    };
    run_columns({task_.columns.begin, b.split}, b.first);
    run_columns({b.split, task_.columns.end}, b.rest);
  }

  void run_block(Range rows, Range columns, const RowTable& a, const Panels& b, bool first, bool last) {
    const Matrix sums = block_ != nullptr ? Matrix{block_, align_up(columns.size() * 4, 64), 4}
                                          : sums_.from(rows.begin - task_.rows.begin, columns.begin - task_.columns.begin);
    const Start start = last ? terms_.at(rows.begin, columns.begin) : Start{};
    engine_.multiply({a, b, rows.size(), columns.size(), start, sums.data, sums.row_stride, !first});
    if (last && !output_.holds_sums()) output_.take(rows, columns, sums.data, sums.row_stride);
  }

  const Task& task_;
  const Product& p_;
  const Engine& engine_;
  const Blocking& blocking_;
  Output& output_;
  Terms terms_;
  std::int32_t* row_sums_ = nullptr;
  std::int32_t* column_sums_ = nullptr;
  Byte* block_ = nullptr;  // where sums go if one slice finishes them
  Matrix sums_;            // and otherwise, for the whole task
};

}  // namespace

void run_tiles(const Task& task, const Blocking& blocking) {
  Output output(task);
  Index index = 0;
  output.for_each_span([&](Slice span) { TileLoops(task, blocking, output).run_span(span, index++); });
}

}  // namespace fastgemm
