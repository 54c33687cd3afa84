// The right operand in panels: packed for one block of a call, or once for many calls.
#pragma once

#include "driver/product.h"

namespace fastgemm {

inline Index group_stride(const Engine& engine) {
  return Index{engine.panel_columns} * engine.group * engine.element_bytes;
}

Index panel_stride(const Engine& engine, Index padded_depth);

// Packs `depth` by `columns` of b, in any layout. Returns whether it also added to `sums`, which
// may be null, as PackWeightsJob describes.
bool pack_panels(const Kernel& kernel, Type type, const Matrix& b, Index depth, Index columns,
                 Byte* panels, Index stride, std::int32_t* sums, Scratch& scratch);

// Marks the panels that may take the kernel's 16-bit trick.
void check_panels(const Engine& engine, const Byte* panels, Index stride, Index padded_depth,
                  Index columns, bool* safe);

// Adds each column's packed values to `sums`.
void add_column_sums(const Engine& engine, const Panels& panels, Index padded_depth, Index columns,
                     std::int32_t* sums, Scratch& scratch);

class PackedWeights {
 public:
  // Filters always go in panels; other very narrow integer weights are kept as plain columns.
  PackedWeights(const Kernel& kernel, Type type, const Matrix& b, Slice depth, Index columns,
                bool is_filter, Team team);

  bool has_panels() const { return stride_ != 0; }
  Panels panels(const Slice& slice, Index column) const;
  Matrix plain() const { return {data_.get(), 1, depth.elements()}; }
  // Over one span of the depth, as the panels hold them.
  const std::int32_t* column_sums(Index span) const {
    return column_sums_.data() + span * sums_pitch();
  }
  Index unsafe_panels() const;
  // Recovers the matrix, which must be of one segment.
  void unpack(Matrix target) const;

  const Kernel& kernel;
  const Type type;
  const Slice depth;
  const Index columns;

 private:
  const Engine& engine() const { return engine_for(kernel, type); }
  Index sums_pitch() const { return align_up(columns, kMaxPanelColumns); }
  Index offset_of(const Slice& slice, Index column) const;
  void pack_columns(const Matrix& b, Range range, Scratch& scratch);

  Index stride_ = 0;
  Buffer data_;
  std::unique_ptr<bool[]> safe_;
  std::vector<std::int32_t> column_sums_;
};

}  // namespace fastgemm
