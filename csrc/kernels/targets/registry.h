// What each instruction set's file exports. Wider sets borrow the parts they cannot improve.
#pragma once

#include "kernels/api/kernel.h"

namespace fastgemm {

extern const Kernel kPortable, kAvx2, kAvxVnni, kAvx512Vnni, kNeon, kDotprod, kI8mm;
extern const Engine kAvx2F32, kNeonF32;
extern const Elementwise kAvx2Elementwise, kNeonElementwise;

}  // namespace fastgemm
