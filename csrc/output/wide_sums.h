// The output stage in plain C++, for results of 64 bits and for sums past int32.
#pragma once

#include "base/views.h"
#include "output/plan.h"

namespace fastgemm {

// From int32 sums to int64 or float64 results. It adds `bias` on the way.
void widen(const Plan& plan, Range rows, Range columns, const Matrix& sums, const Matrix& target,
           const PerIndex<std::int32_t>& bias);

// From one column of int32 or int64 sums without their bias to any result. Throws
// std::overflow_error if an unscaled result does not fit its type.
void finish_wide_column(const Plan& plan, Range rows, Index column, Strip<float> row_scales,
                        Type type, const Matrix& sums, const Matrix& target);

}  // namespace fastgemm
