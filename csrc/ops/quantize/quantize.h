// The operations on single arrays: quantizing, dequantizing, and the output stage on its own.
#pragma once

#include "ops/operation.h"
#include "output/output.h"

namespace fastgemm {

// A dense array seen as (outer, count, inner), with one scale and zero point for each of `count`
// channels. An axis of -1 makes the whole array one channel.
struct Channels {
  Channels(const Array& x, int axis);

  Index size() const { return outer * count * inner; }

  Byte* data;
  Type type;
  Index outer, count, inner;
};

// Between float32 and 8 bits, in the direction that the type of x implies.
struct Convert final : Operation {
  Convert(const Kernel& kernel, const Channels& x) : kernel(kernel), x(x) {}

  double cycles() const override { return static_cast<double>(x.size() + x.count) / 2; }
  void run(const Team& team) override;

  const Kernel& kernel;
  Channels x;
  Byte* out = nullptr;
  float* scales = nullptr;
  std::int32_t* zero_points = nullptr;
  // The rest is for quantizing to the type that starts at `low`. If it `measures`, it first sets
  // the scales and zero points from the range of each channel.
  int low = 0;
  bool measures = false, symmetric = false;
  bool is_valid = true;  // after run(): x had no NaN, nor infinity if it was measured
};

class Requantize final : public Operation {
 public:
  // The sums are dense and aligned, of int32 or int64.
  Requantize(const Kernel& kernel, const Plan& plan, const Array& sums);

  bool suits_plan() const { return plan_.suits(rows_, columns_); }
  void write_to(Byte* dense) { out_ = dense; }

  double cycles() const override { return static_cast<double>(size_); }
  void run(const Team& team) override;

 private:
  const Kernel& kernel_;
  const Plan& plan_;
  Byte *sums_, *out_ = nullptr;
  Type type_;
  Index size_, rows_, columns_;
};

}  // namespace fastgemm
