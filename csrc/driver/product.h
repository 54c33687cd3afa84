// One description for every operation: rows from somewhere, times weights, into some output.
#pragma once

#include "driver/plan.h"
#include "driver/shapes.h"
#include "runtime/team.h"

namespace fastgemm {

class PackedWeights;
struct Patches;
class TopK;

struct BatchAxis {
  Index size;
  Index a_stride, b_stride, out_stride;
};

struct Product {
  const Kernel* kernel = nullptr;
  const Plan* plan = nullptr;
  Index m = 0, n = 0;
  Slice depth{};
  Type a_type{}, b_type{};

  Matrix a;
  const Patches* patches = nullptr;  // the rows are patches of the image at a.data
  bool quantizes_rows = false;       // `a` holds float32, and a_type is what it becomes

  Matrix b;
  const PackedWeights* packed = nullptr;  // in place of b

  Matrix out;
  TopK* top = nullptr;  // in place of out

  const BatchAxis* axes = nullptr;
  int axis_count = 0;
  bool grouped = false;  // each item of the batch has the next packed weights and parameters
  Index item = 0;
  Index first_column = 0;  // in the wider product, if this is part of one

  bool is_real() const { return b_type == Type::kFloat32; }
  const Engine& engine() const { return engine_for(*kernel, b_type); }
  Index element_bytes() const { return is_real() ? 4 : 1; }
  bool is_wide() const { return plan->is_wide(b_type, depth.elements()); }
  Index first_parameter() const { return grouped ? item * n : first_column; }

  Index batch_size() const {
    Index size = 1;
    for (int i = 0; i < axis_count; ++i) size *= axes[i].size;
    return size;
  }
};

// What flipping adds to values of this type so that they suit an operand; 0 if they do already.
constexpr int shift_to(bool is_unsigned, Type type) {
  if (type == (is_unsigned ? Type::kInt8 : Type::kUint8)) return is_unsigned ? 128 : -128;
  return 0;
}
constexpr Byte flip_of(int shift) { return shift != 0 ? 0x80 : 0; }

// One thread's rectangle of one item's result.
struct Task {
  Task(const Product& product, Range rows, Range columns, Worker& worker);

  const Product& product;
  Range rows, columns;
  Worker& worker;
  Scratch& scratch;
  RowScales scales{};  // from rows.begin, if the product quantizes its rows
};

// Runs the whole batch.
void run(const Product& product, Team team);

}  // namespace fastgemm
