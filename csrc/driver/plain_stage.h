// The output stage in plain C++, for what vector stages leave: 64-bit results, and sums past int32.
#pragma once

#include "driver/plan.h"

namespace fastgemm {

// From sums that hold their bias to int64 or float64 results.
void widen_row(const Plan& plan, const std::int32_t* sums, Index row, Index column, Index count,
               Byte* out);

// From sums of any size that lack their bias to any result. Throws std::overflow_error if an
// unscaled result does not fit its type.
template <class Sum>
void finish_wide_row(const Plan& plan, const Sum* sums, Index row, float row_scale, Index column,
                     Index count, Byte* out);

}  // namespace fastgemm
