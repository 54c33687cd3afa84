// Bias and zero points, as the values that tiles start from. With za and zb the zero points:
//
//   sum (a - za)(b - zb) = sum ab - zb * sum a - za * (sum b - depth * zb)
//
// Each term may wrap; their total is right whenever it fits.
#pragma once

#include "driver/product.h"

namespace fastgemm {

// Enough for any task's columns.
const std::int32_t* zeros();

class Terms {
 public:
  // The shifts are what flipping has added to each operand.
  Terms(const Task& task, int a_shift, int b_shift);

  bool need_row_sums() const { return need_row_sums_ && !in_spare_lane_; }
  bool need_column_sums() const { return need_column_sums_; }
  // Row sums must come multiplied by this: -zb, if that is one number.
  std::int32_t row_factor() const { return row_factor_; }

  // Has tiles find the rows' terms in a padding column of b, if they can; returns whether so.
  // Each panel that is packed must then go through fill_spare_lane.
  bool use_spare_lane();
  void fill_spare_lane(Byte* panel, Index depth) const;

  // Sums start at the task's first column and row, and may be null if they are not needed.
  void set_columns(const std::int32_t* column_sums, Index depth);
  void set_rows(Range rows, const std::int32_t* row_sums);

  Start at(Index row, Index column) const;

  // For sums that no tile made.
  void add_to(Range rows, Range columns, Byte* sums, Index stride) const;
  // For all the sums of one column, side by side.
  void add_to_column(Index column, Byte* sums) const;

 private:
  Index spare_column() const;

  const Task& task_;
  int a_shift_, b_shift_, row_factor_ = 1;
  bool a_varies_ = false, need_row_sums_ = false, need_column_sums_ = false, in_spare_lane_ = false;
  const std::int32_t* columns_ = nullptr;
  const std::int32_t* row_sums_ = nullptr;
  std::int32_t* minus_b_zeros_ = nullptr;        // if zb varies
  std::int32_t* minus_a_zeros_ = nullptr;        // if za varies
  const std::int32_t* centered_sums_ = nullptr;  // sum b - depth * zb
};

}  // namespace fastgemm
