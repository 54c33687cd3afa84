// A call of matmul's kind, with NumPy's rules for vectors and batches.
#pragma once

#include <optional>

#include "ops/gemm/blocking.h"
#include "ops/operation.h"

namespace fastgemm {

class Matmul final : public Operation {
 public:
  // Each returns false if the operands do not match each other or have no plan.
  bool prepare(const Kernel& kernel, const Array& a, const Array& b, const Plans& plans);
  bool prepare(const Array& a, const Weights& b, const Plans& plans);

  Type result_type() const { return p_.plan->stage.result; }
  // With `columns`, the last axis has that many and is there even if b is a vector.
  Shape result_shape(std::optional<Index> columns = std::nullopt) const;

  // One of these completes the preparation.
  void write_to(const Array& out);
  void offer_to(ResultSink* sink);

  const Product& product() const { return p_; }
  double cycles() const override { return estimate_cycles(p_); }
  void run(const Team& team) override { run_product(p_, team); }

 private:
  bool prepare_rows(const Array& a, const Array* b, Index depth, const Plans& plans);
  void merge_axes();

  Product p_;
  bool has_rows_ = true, has_columns_ = true;
  BatchAxis axes_[kMaxAxes];
};

}  // namespace fastgemm
