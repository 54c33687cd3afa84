// The output stage in plain C++, for sums past int32.
#pragma once

#include "driver/plan.h"

namespace fastgemm {

// From sums of int32 or int64 that lack their bias to any result. Throws std::overflow_error if an
// unscaled result does not fit its type.
void finish_wide_row(const Plan& plan, const Byte* sums, Type type, Index row, float row_scale,
                     Index column, Index count, Byte* out);

}  // namespace fastgemm
