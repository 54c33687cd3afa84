// An output that keeps only each row's best k results.
#pragma once

#include <memory>

#include "driver/product.h"

namespace fastgemm {

class TopK {
 public:
  // `rows` counts those of the whole batch.
  static std::unique_ptr<TopK> make(Type type, Index rows, Index k, int threads);

  TopK() = default;
  TopK(const TopK&) = delete;
  TopK& operator=(const TopK&) = delete;
  virtual ~TopK() = default;

  // Threads may offer at once, and in any order.
  virtual void offer(const Task& task, Range rows, Range columns, const Byte* values,
                     Index stride) = 0;

  // Writes k per row: best first, ties to the lower column, NaN last.
  virtual void finish(void* scores, std::int64_t* columns) = 0;
};

}  // namespace fastgemm
