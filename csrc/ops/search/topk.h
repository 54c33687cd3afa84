// A product that keeps only the best k results of each row.
#pragma once

#include "ops/gemm/matmul.h"

namespace fastgemm {

class TopK final : public Operation {
 public:
  // Writes k scores and columns for each row: best first, ties to the lower column, NaN last.
  TopK(Matmul& product, Index k, Byte* scores, std::int64_t* columns)
      : product(product), k(k), scores(scores), columns(columns) {}

  double cycles() const override { return product.cycles(); }
  void run(const Team& team) override;

  Matmul& product;
  Index k;
  Byte* scores;
  std::int64_t* columns;
};

}  // namespace fastgemm
