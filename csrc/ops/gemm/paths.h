// The ways to compute a product. blocking.h chooses among them.
#pragma once

#include "ops/gemm/blocking.h"

namespace fastgemm {

void run_tiles(Task& task, const Blocking& blocking);
void run_gemv(Task& task, const Blocking& blocking);
void run_half_gemv(Task& task, const Blocking& blocking);
void run_grouped(Task& task, const Blocking& blocking);
void run_tiny_batch(const Product& product, const Team& team);

}  // namespace fastgemm
