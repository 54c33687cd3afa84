// The format of float16 and bfloat16 weights: the panels of float32, at two bytes an element.
#pragma once

#include "weights/weights.h"

namespace fastgemm {

class HalfWeights final : public Weights {
 public:
  HalfWeights(const Kernel& kernel, Number number, const Matrix& b, Index depth, Index columns,
              const Team& team);

  const HalfWeights* as_halves() const override { return this; }
  Index bytes() const override { return ceil_div(columns, width()) * panel_stride(); }
  void unpack(const Matrix& target, const Team& team) const override;

  // The panel that starts at this column, from depth k on.
  Byte* at(Index k, Index column) const {
    return data_.get() + column / width() * panel_stride() + k * width() * 2;
  }
  // Fills the float32 panels of a block.
  void widen(const Slice& slice, Range some, const Panels& target) const;

  const Number number;

 private:
  Index width() const { return kernel.f32->gemm.panel_columns; }
  Index panel_stride() const { return depth.length * width() * 2; }
  // Calls action(depths, columns, panel) on pieces of the panels, each as a matrix.
  template <class Action>
  void for_each_panel_piece(const Team& team, Action action) const;

  Buffer data_;
};

}  // namespace fastgemm
