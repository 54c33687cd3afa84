// The two ways to compute a task.
#pragma once

#include "driver/blocking.h"

namespace fastgemm {

// Goto's loops: pack a block of b, fetch a block of rows, run tiles, finish the sums.
void run_tiles(const Task& task, const Blocking& blocking);

// A few vectors against a matrix that is read where it lies.
void run_skinny(const Task& task, const Blocking& blocking);

}  // namespace fastgemm
