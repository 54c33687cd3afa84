#include "driver/packed.h"

#include "driver/blocking.h"
#include "driver/rows.h"

namespace fastgemm {

// Packing writes to many panels at once; an odd number of lines spreads them over the cache's sets.
Index panel_stride(const Engine& engine, Index padded_depth) {
  return align_up(padded_depth * engine.panel_columns * engine.element_bytes, 64) | 64;
}

bool pack_panels(const Kernel& kernel, Type type, const Matrix& b, Index depth, Index columns,
                 Byte* panels, Index stride, std::int32_t* sums, Scratch& scratch) {
  const Engine& engine = engine_for(kernel, type);
  const Index element = engine.element_bytes;
  const Byte flip = flip_of(shift_to(engine.unsigned_columns, type));
  if (b.column_stride == element)
    return engine.pack_row_major(
        {b.data, b.row_stride, depth, columns, flip, panels, stride, sums});
  if (b.row_stride == element)
    return engine.pack_column_major(
        {b.data, b.column_stride, depth, columns, flip, panels, stride, sums});
  const Scratch::Scope scope(scratch);
  constexpr Index kPiece = 64;
  Byte* copy = scratch.take(kPiece * columns * element);
  for_each_piece({0, depth}, kPiece, [&](Range k) {
    const bool by_rows = std::abs(b.column_stride) <= std::abs(b.row_stride);
    const Matrix dense = by_rows ? Matrix{copy, columns * element, element}
                                 : Matrix{copy, element, kPiece * element};
    copy_matrix(kernel, element, k.size(), columns, b.from(k.begin, 0), dense);
    (by_rows ? engine.pack_row_major : engine.pack_column_major)(
        {copy, by_rows ? dense.row_stride : dense.column_stride, k.size(), columns, flip,
         panels + k.begin * engine.panel_columns * element, stride, nullptr});
  });
  return false;
}

void check_panels(const Engine& engine, const Byte* panels, Index stride, Index padded_depth,
                  Index columns, bool* safe) {
  for (Index p = 0; p * engine.panel_columns < columns; ++p)
    safe[p] = engine.is_safe(panels + p * stride, padded_depth);
}

// A row of ones times the panels.
void add_column_sums(const Engine& engine, const Panels& panels, Index padded_depth, Index columns,
                     std::int32_t* sums, Scratch& scratch) {
  const Scratch::Scope scope(scratch);
  const Byte* ones = static_cast<Byte*>(std::memset(scratch.take(padded_depth), 1, padded_depth));
  const Byte* const bundle[kRowBundle] = {ones, ones, ones, ones};
  const RowTable row =
      prepare_rows(engine, {bundle, kRowBundle, 1, padded_depth}, 1, 0, {}, scratch);
  engine.multiply({row, panels, 1, columns, {}, reinterpret_cast<Byte*>(sums), 0, true, false});
}

PackedWeights::PackedWeights(const Kernel& kernel, Type type, const Matrix& b, Slice depth,
                             Index columns, bool is_filter, Team team)
    : kernel(kernel), type(type), depth(depth), columns(columns) {
  const Engine& engine = this->engine();
  if (!is_filter && type != Type::kFloat32 && suits_dots(columns, depth.length)) {
    data_ = allocate(depth.length * columns);
    copy_matrix(kernel, 1, depth.length, columns, b, plain());
    return;
  }
  const Index count = ceil_div(columns, engine.panel_columns);
  stride_ = panel_stride(engine, depth.segments * align_up(depth.length, engine.depth_step));
  Index bytes = 0;
  if (__builtin_mul_overflow(count, stride_, &bytes)) throw std::bad_alloc();
  data_ = allocate(bytes);
  if (engine.is_safe != nullptr) safe_ = std::make_unique<bool[]>(count);
  if (type != Type::kFloat32) {
    Index spans = 0;
    for_each_slice(depth, kSpanDepth, [&](Slice, bool, bool) { ++spans; });
    column_sums_.resize(spans * sums_pitch() + kMaxPanelColumns);
  }
  if (depth.elements() == 0) return;
  const Index block = b.column_stride == engine.element_bytes ? 512 : kMaxPanelColumns;
  team.threads = useful_threads(static_cast<double>(bytes) / 16, team.threads);
  for_each_task(team, ceil_div(columns, block), [&](Index task, Worker& worker) {
    pack_columns(b, {task * block, std::min((task + 1) * block, columns)}, worker.scratch);
    worker.did(16 * block * depth.elements());
  });
}

void PackedWeights::pack_columns(const Matrix& b, Range range, Scratch& scratch) {
  const Engine& engine = this->engine();
  const auto padded = [&](const Slice& slice) {
    return slice.segments * align_up(slice.length, engine.depth_step);
  };
  std::int32_t* sums = column_sums_.empty() ? nullptr : column_sums_.data() + range.begin;
  for_each_slice(depth, kSpanDepth, [&](const Slice& span, bool, bool) {
    // Each slice is summed while it is still in cache.
    for_each_slice(span, 512, [&](const Slice& slice, bool, bool) {
      bool summed = false;
      for (Index s = slice.first_segment; s < slice.first_segment + slice.segments; ++s) {
        summed = pack_panels(
            kernel, type, b.from(s * depth.length + slice.begin, range.begin), slice.length,
            range.size(), data_.get() + offset_of({s, 1, slice.begin, slice.length}, range.begin),
            stride_, sums, scratch);
      }
      if (sums != nullptr && !summed)
        add_column_sums(engine, panels(slice, range.begin), padded(slice), range.size(), sums,
                        scratch);
    });
    if (sums != nullptr) sums += sums_pitch();
  });
  if (safe_) {
    check_panels(engine, panels(depth, range.begin).data, stride_, padded(depth), range.size(),
                 safe_.get() + range.begin / engine.panel_columns);
  }
}

Index PackedWeights::offset_of(const Slice& slice, Index column) const {
  const Engine& engine = this->engine();
  const Index k = slice.first_segment * align_up(depth.length, engine.depth_step) + slice.begin;
  return column / engine.panel_columns * stride_ + k * engine.panel_columns * engine.element_bytes;
}

Panels PackedWeights::panels(const Slice& slice, Index column) const {
  const Engine& engine = this->engine();
  return {data_.get() + offset_of(slice, column), stride_, group_stride(engine),
          safe_ ? safe_.get() + column / engine.panel_columns : nullptr, stride_};
}

Index PackedWeights::unsafe_panels() const {
  return safe_ ? std::count(safe_.get(), safe_.get() + ceil_div(columns, engine().panel_columns),
                            false)
               : 0;
}

void PackedWeights::unpack(Matrix target) const {
  if (!has_panels()) return copy_matrix(kernel, 1, depth.length, columns, plain(), target);
  const Engine& engine = this->engine();
  const Index element = engine.element_bytes, group = engine.group;
  const Byte flip = flip_of(shift_to(engine.unsigned_columns, type));
  for_each_piece({0, columns}, engine.panel_columns, [&](Range range) {
    for (Index k = 0; k < depth.length; ++k) {
      Byte* row = data_.get() + offset_of({0, 1, k - k % group, 1}, range.begin) + k % group;
      copy_matrix(kernel, element, 1, range.size(), {row, 0, group * element},
                  target.from(k, range.begin));
      for (Index j = range.begin; flip != 0 && j < range.end; ++j) *target.at(k, j) ^= flip;
    }
  });
}

}  // namespace fastgemm
