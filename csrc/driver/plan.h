// GemmParams after Python has checked and resolved them. A plan suits every kernel.
#pragma once

#include <algorithm>
#include <vector>

#include "driver/shapes.h"

namespace fastgemm {

// One value for each row or column, or one for all, padded for loads of whole vectors.
template <class T>
class PerIndex {
 public:
  PerIndex() : PerIndex(std::vector<T>{T{}}) {}

  template <class Source>
  explicit PerIndex(const std::vector<Source>& values)
      : values_(values.size() + kMaxPanelColumns,
                values.empty() ? T{} : static_cast<T>(values.back())),
        step_(values.size() > 1 ? 1 : 0),
        nonzero_(std::any_of(values.begin(), values.end(), [](Source x) { return x != 0; })) {
    std::transform(values.begin(), values.end(), values_.begin(),
                   [](Source x) { return static_cast<T>(x); });
  }

  bool varies() const { return step_ != 0; }
  T least() const { return *std::min_element(values_.begin(), values_.end()); }
  float largest() const {
    const auto [low, high] = std::minmax_element(values_.begin(), values_.end());
    return std::max(-static_cast<float>(*low), static_cast<float>(*high));
  }
  bool nonzero() const { return nonzero_; }
  T operator[](Index i) const { return values_[i * step_]; }
  Strip<T> from(Index i) const { return {values_.data() + i * step_, step_}; }

 private:
  std::vector<T> values_;
  Index step_;
  bool nonzero_;
};

template <class T>
struct RealParameters {
  PerIndex<T> row_scale, scale, offset;
  T low, high;
};

// A real multiplier of multiplier * 2**(shift - 31).
struct FixedPoint {
  PerIndex<std::int32_t> multiplier, shift;
};

// The nearest multiplier and shift to a finite value of 0 or more.
std::pair<std::int32_t, std::int32_t> quantize_multiplier(double real);

struct Plan {
  Scaling scaling;
  Type result;
  Index rows, columns;  // what the per-row and per-column parameters require, or -1
  Index narrow_depth;   // sums of greater depth may not fit int32
  PerIndex<std::int32_t> a_zero_point, b_zero_point;
  PerIndex<std::int32_t> bias;  // the bits of float32 values for float32 operands
  FixedPoint exact;             // for sums of any size
  FixedPoint narrow;            // the same results for int32 sums, in the form that stages need
  RealParameters<float> singles;
  RealParameters<double> doubles;
  std::int32_t zero_point;
  std::int64_t low, high;
  StageNeeds needs;
  bool saturates_in_int32;  // so that larger sums give what its limits give
  float largest_bias, largest_scale;

  bool suits(Index m, Index n) const {
    return (rows < 0 || rows == m) && (columns < 0 || columns == n);
  }

  // Whether sums must be carried in 64 bits.
  bool is_wide(Type operands, Index depth) const {
    return operands != Type::kFloat32 && depth > std::min(narrow_depth, kSpanDepth);
  }

  void set_fixed_point(std::vector<std::int32_t> multipliers, std::vector<std::int32_t> shifts);
  // Once the parameters are all set, works out which steps they let the output skip.
  void find_shortcuts();

 private:
  void look_for_scale();
};

}  // namespace fastgemm
