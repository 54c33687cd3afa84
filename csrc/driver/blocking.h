// Chooses a product's path, block sizes and threads. Nothing that orders a float32 sum depends on
// the thread count, nor on N when the weights are packed.
#pragma once

#include "driver/product.h"

namespace fastgemm {

enum class Path : std::uint8_t {
  kTiles,
  kSweep,  // skinny, and the large operand is contiguous across the depth
  kDots,   // skinny, and it is contiguous along the depth
};

// One more vector, of ones, yields the sums that zero points need.
constexpr Index kMaxSkinny = kMaxDotVectors - 1;

// Shallower rows would spend more on folding their lanes than tiles waste.
constexpr bool suits_dots(Index few, Index depth) { return few <= kMaxSkinny && depth >= 16 * few; }

// Rows that every tile height, and a vector of row parameters, divide.
constexpr Index kRowStep = 48;

// Bounds the per-row and per-column arrays of a task.
constexpr Index kMaxTaskSide = 4096;
// Few rows may take more columns, because whole rows of b stream best.
constexpr Index kMaxSkinnyColumns = kMaxStripBytes / 4;

struct Blocking {
  Path path = Path::kTiles;
  bool few_rows = false;     // of a skinny product: otherwise it has few columns
  bool in_place = false;     // dots can read its large operand where it lies
  bool packs_b = false;      // during the call
  bool fuses = false;        // the output stage into the tiles
  bool far_results = false;  // they are too large for L2
  bool prefetches_b = true;
  Home home = Home::kL2;  // of the large operand of a skinny product
  int threads = 1;
  Index task_rows = 0, task_columns = 0;
  Index block_rows = 0;  // fetched together, to stay in cache while panels pass
  Index stage_rows = 0;  // finished together
  Index block_depth = 0;
};

Blocking choose_blocking(const Product& product, int threads);

constexpr double kCyclesPerThread = 15000;

// How many last columns would cost tiles a whole vector, and are better off as a product of their
// own.
Index spare_columns(const Product& product);

// The threads worth waking for about this many cycles of work.
int useful_threads(double cycles, int threads);

// Roughly how long one thread takes.
double estimate_cycles(const Product& product);

// Where an array of this size probably lies between calls.
Home home_of(Index bytes);

// With room to spare for the other operands.
bool fits_l2(Index bytes);

void set_l2_bytes(Index bytes);

}  // namespace fastgemm
