// Chooses a product's path, block sizes and threads. Nothing that orders a float32 sum depends on
// the thread count, nor on N when the weights are packed.
#pragma once

#include "ops/gemm/product.h"

namespace fastgemm {

enum class Path : std::uint8_t {
  kTiles,
  kGemvRowMajor,
  kGemvColumnMajor,
  kTinyBatch,
  kHalfGemv,
  kGrouped
};

// The name of each path and what it does, for explain().
constexpr const char* kPathTexts[][2] = {
    {"tiles", "rows meet panels of b in register tiles"},
    {"gemv_row_major", "one operand is a few vectors, so the other is read once, across its depth"},
    {"gemv_column_major",
     "one operand is a few vectors, so the other is read once, along its depth"},
    {"tiny_batch", "the matrices are so small that each lane of a vector takes one of them"},
    {"half_gemv", "there are few rows, so each widens the 16-bit floats of b as it reads them"},
    {"grouped", "each step of the weights is decoded once, and the quantized rows pass by it"}};

// These bound the per-row and per-column arrays of a task. GEMV may take more columns, because
// whole rows of the matrix stream best.
constexpr Index kMaxTaskSide = 4096, kMaxTaskColumns = kMaxStripBytes / 4;

struct Blocking {
  Path path = Path::kTiles;
  bool few_rows = false;    // the vectors of GEMV are the rows of a, and not the columns of b
  bool in_memory = false;   // the weights, or the matrix of GEMV, are too large for the caches
  bool b_in_place = false;  // tiles read it without packing, because row-major float32 is a panel
  int threads = 1;
  Index task_rows = 0, task_columns = 0;
  Index block_rows = 0;  // fetched together, to stay in cache while the panels pass
  Index stage_rows = 0;  // whose sums wait together for the output stage
  Index block_depth = 0;
};

Blocking choose_blocking(const Product& product, const Team& team);

// Roughly how long one thread takes.
double estimate_cycles(const Product& product);

// The large operand of GEMV, with a row for each of the sums of one vector.
inline Matrix gemv_matrix(const Product& p, const Blocking& blocking) {
  return blocking.few_rows ? p.b.transposed() : p.a;
}

}  // namespace fastgemm
