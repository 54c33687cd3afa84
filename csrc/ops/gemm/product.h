// One description for every matrix product: rows from somewhere, times weights, into some output.
// A convolution is a product whose rows are patches, and a search one whose output keeps the best.
#pragma once

#include "output/output.h"
#include "weights/panels.h"

namespace fastgemm {

struct Product;

// Supplies rows that are not those of a matrix.
class RowSource {
 public:
  virtual ~RowSource() = default;
  // `reach` bytes will be read from the start of each segment.
  virtual RowTable fetch(const Product& p, Range rows, const Slice& slice, Index reach,
                         Scratch& scratch) const = 0;
};

struct BatchAxis {
  Index size, a_stride, b_stride, out_stride;
};

// (m, depth) times (depth, n), for each item of a batch.
struct Product {
  const Kernel* kernel = nullptr;
  const Plan* plan = nullptr;
  Index m = 0, n = 0;
  Slice depth{};
  Type a_type{}, b_type{};

  Matrix a;
  const RowSource* source = nullptr;
  bool quantizes_rows = false;  // `a` holds float32, and a_type is what it becomes

  Matrix b;
  bool b_is_packed = false;  // as columns for GEMV, or as one of these three in its place
  const PanelWeights* panels = nullptr;
  const HalfWeights* halves = nullptr;
  const GroupedPanels* grouped = nullptr;

  Destination to;

  const BatchAxis* axes = nullptr;
  int axis_count = 0;
  bool has_channel_groups = false;  // each item has the next panels and the next n parameters

  const Engine& engine() const { return kernel->engine(b_type); }
  Index batch_size() const {
    Index size = 1;
    for (int i = 0; i < axis_count; ++i) size *= axes[i].size;
    return size;
  }
  // The product of one item, whose batch fields no longer apply.
  Product item(Index index) const;
};

// One thread's rectangle of one item's result.
struct Task {
  Task(const Product& product, Range rows, Range columns, Worker& worker);

  const Product& product;
  Range rows, columns;
  Worker& worker;
  Scratch& scratch;
  Ranges ranges{};  // from rows.begin, if the product quantizes its rows
  Output output;
};

// Runs the whole batch.
void run_product(const Product& product, Team team);

}  // namespace fastgemm
