// The format that tiles read: panels of a few columns, packed for one block of a call or once for
// many calls.
#pragma once

#include "weights/weights.h"

namespace fastgemm {

// The geometry of the panels for a block of the right operand.
class PanelLayout {
 public:
  // With `compact`, float32 columns that fill only part of one panel get a narrower panel.
  PanelLayout(const Kernel& kernel, Type type, const Slice& depth, Index columns,
              bool compact = false);

  Index count() const { return count_; }
  Index bytes() const { return checked_product(count_, panel_stride_); }
  bool checks_safety() const { return gemm_.is_safe != nullptr; }

  // The panels from this slice and column on, given the memory for them all.
  Panels at(Byte* data, bool* safe, Index segment = 0, Index k = 0, Index column = 0) const;

  // Packs one segment of b, in any layout, into `target`. Adds each column's packed values to
  // `sums`, unless that is null, and clears the flag of each panel that is not safe.
  void pack(const Matrix& b, Index depth, Index columns, const Panels& target, std::int32_t* sums,
            Scratch& scratch) const;

 private:
  bool pack_values(const Matrix& b, Index depth, Index columns, const Panels& target,
                   std::int32_t* sums, Scratch& scratch) const;

  const Kernel& kernel_;
  const GemmKernel& gemm_;
  Type type_;
  Index count_, segment_depth_, depth_stride_, panel_stride_;
};

class PanelWeights final : public Weights {
 public:
  PanelWeights(const Kernel& kernel, Type type, const Matrix& b, Slice depth, Index columns,
               const Team& team);

  const PanelWeights* as_panels() const override { return this; }
  Index bytes() const override { return layout_.bytes() + static_cast<Index>(sums_.size()) * 4; }
  // The weights must be of one segment.
  void unpack(const Matrix& target, const Team& team) const override;

  Panels panels(const Slice& slice, Index column) const {
    return layout_.at(data_.get(), safe_.get(), slice.first_segment, slice.begin, column);
  }
  // Over one span of the depth, of the values as the panels hold them.
  const std::int32_t* column_sums(Index span) const { return sums_.data() + span * sums_pitch(); }
  Index unsafe_panels() const {
    return safe_ ? std::count(&safe_[0], &safe_[layout_.count()], false) : 0;
  }

 private:
  Index sums_pitch() const { return align_up(columns, kMaxPanelColumns); }

  PanelLayout layout_;
  Buffer data_;
  std::unique_ptr<bool[]> safe_;
  std::vector<std::int32_t> sums_;
};

}  // namespace fastgemm
