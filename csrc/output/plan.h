// A plan is GemmParams after Python has checked them and resolved them for one pairing of operand
// types. It suits every kernel.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/sizes.h"
#include "kernels/api/output.h"

namespace fastgemm {

// One value for each row or column, or one for all, padded for loads of whole vectors.
template <class T>
class PerIndex {
 public:
  explicit PerIndex(std::vector<T> values = {T{}})
      : length_(values.size() == 1 ? -1 : static_cast<Index>(values.size())),
        nonzero_(std::any_of(values.begin(), values.end(), [](T x) { return x != 0; })),
        values_(std::move(values)) {
    values_.resize(values_.size() + kMaxPanelColumns, values_.empty() ? T{} : values_.back());
  }

  Index length() const { return length_; }  // -1 if one value serves for all
  bool varies() const { return length_ >= 0; }
  bool nonzero() const { return nonzero_; }
  T least() const { return *std::min_element(values_.begin(), values_.end()); }
  T greatest() const { return *std::max_element(values_.begin(), values_.end()); }
  T operator[](Index i) const { return values_[varies() ? i : 0]; }
  Strip<T> from(Index i) const { return {values_.data() + (varies() ? i : 0), varies() ? 1 : 0}; }

 private:
  Index length_;
  bool nonzero_;
  std::vector<T> values_;
};

inline const PerIndex<std::int32_t>& no_bias() {
  static const PerIndex<std::int32_t> zero;
  return zero;
}

template <class T>
struct FloatParameters {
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
  StageKind stage;
  bool integer_sums;
  Index int32_depth;  // sums of greater depth may not fit int32, once they have their bias
  PerIndex<std::int32_t> a_zero_point, b_zero_point;
  PerIndex<std::int32_t> bias;  // the bits of float32 values for float32 operands
  FixedPoint exact;             // for sums of any size
  FloatParameters<float> f32;
  FloatParameters<double> f64;
  std::int32_t zero_point;
  std::int64_t low, high;

  // These follow from the fields above.
  Index rows, columns;      // that the vectors among the parameters require, or -1
  FixedPoint narrow;        // gives the same results for int32 sums, in the form that stages need
  bool saturates_in_int32;  // so that any larger sum gives what the limits of int32 give
  float largest_bias, largest_scale;

  // Sets the fixed point, and everything that follows from the other fields.
  void complete(std::vector<std::int32_t> multipliers, std::vector<std::int32_t> shifts);

  // The stage for sums of this depth, where 0 means that they may be any int32.
  StageKind stage_for(Index depth) const {
    StageKind kind = stage;
    kind.largest = largest_scale *
                   (depth > 0 ? 255 * 255 * static_cast<float>(depth) + largest_bias : 0x1p31F);
    return kind;
  }
  bool suits(Index m, Index n) const {
    return (rows < 0 || rows == m) && (columns < 0 || columns == n);
  }
  // Whether sums of this depth must get their bias, and be added up, in 64 bits.
  bool is_wide(Index depth) const {
    return integer_sums && depth > std::min(int32_depth, kSpanDepth);
  }
};

// The plans of one GemmParams, by the types of the operands. A plan that has been added never
// changes or goes away, so running calls need no lock.
class Plans {
 public:
  ~Plans() {
    for (const auto& slot : slots_) delete slot.load();
  }

  const Plan* find(Type a, Type b) const { return slots_[index_of(a, b)]; }
  void add(Type a, Type b, std::unique_ptr<Plan> plan) {
    const Plan *none = nullptr, *added = plan.release();
    if (!slots_[index_of(a, b)].compare_exchange_strong(none, added)) delete added;
  }

 private:
  static int index_of(Type a, Type b) {
    return static_cast<int>(a) * kTypeCount + static_cast<int>(b);
  }

  std::atomic<const Plan*> slots_[kTypeCount * kTypeCount] = {};
};

}  // namespace fastgemm
