// Bias and zero points, as the values that tiles start from. With za and zb the zero points:
//
//   sum (a - za)(b - zb) = sum ab - zb * sum a - za * (sum b - depth * zb)
//
// Each term may wrap; their total is right whenever it fits.
#pragma once

#include "ops/gemm/product.h"

namespace fastgemm {

// Enough for any task's rows or columns.
const std::int32_t* zeros();

class Terms {
 public:
  // The shifts are what the kernel adds to each operand, by a flip or otherwise, as it reads it.
  Terms(const Task& task, int a_shift, int b_shift);

  bool need_row_sums() const { return need_row_sums_; }
  bool need_column_sums() const { return need_column_sums_; }
  // Row sums must come multiplied by this, which is -zb if that is one number.
  std::int32_t row_factor() const { return row_factor_; }

  // The sums start at the task's first column and row, and may be null if they are not needed.
  void set_columns(const std::int32_t* column_sums, Index depth);
  void set_rows(Range rows, const std::int32_t* row_sums);

  Start at(Index row, Index column) const;

  // Adds the terms to all the sums of the task, if no tile made them. They may be [column][row].
  void add_to(const Matrix& sums, bool transposed) const;

 private:
  const Task& task_;
  int a_shift_, b_shift_, row_factor_ = 1;
  bool need_row_sums_ = false, need_column_sums_ = false;
  const std::int32_t *columns_ = nullptr, *row_sums_ = nullptr;
  std::int32_t* minus_a_zeros_ = nullptr;        // if za varies
  std::int32_t* minus_b_zeros_ = nullptr;        // if zb varies
  const std::int32_t* centered_sums_ = nullptr;  // sum b - depth * zb
};

}  // namespace fastgemm
