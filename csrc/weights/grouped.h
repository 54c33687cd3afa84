// The format of weights in scale groups. Their codes keep their width, and their scales their type.
#pragma once

#include "weights/weights.h"

namespace fastgemm {

// Some bits of every code in a block of a file. The first `run` codes have theirs at the bottom of
// the `run` bytes from `offset` on, the next `run` codes above those, and so on into further runs.
struct BitPlane {
  Index offset, bits, run;
};

// Codes as a file holds them: a dense row of whole blocks for each column.
struct CodeSource {
  Matrix rows;
  Index block_depth, block_bytes;
  std::vector<BitPlane> planes;  // lowest bits first
};

struct FieldSource {
  Matrix values;  // [column][group]; null if there is no such field
  Number number;
  Index group_depth;
};

class GroupedWeights final : public Weights {
 public:
  GroupedWeights(const Kernel& kernel, const Coding& coding, const CodeSource& codes,
                 const FieldSource (&fields)[kFields], Index depth, Index columns,
                 const Team& team);

  const GroupedPanels* as_grouped() const override { return &panels_; }
  Index bytes() const override { return bytes_; }

  // Writes one column's codes, a byte each in whole blocks, and the fields that the weights have.
  void unpack_column(Index column, Byte* codes, Byte* const (&fields)[kFields]) const;

 private:
  Index width() const { return kernel.grouped->panel_columns; }

  GroupedPanels panels_{};
  Index groups_[kFields] = {};
  Index bytes_ = 0;
  Buffer data_;
};

}  // namespace fastgemm
