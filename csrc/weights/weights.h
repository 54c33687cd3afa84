// A weight format: one way to hold the right operand between calls. Each format owns its memory,
// its layout, and the code that packs and unpacks it.
#pragma once

#include <memory>

#include "kernels/api/kernel.h"
#include "runtime/team.h"

namespace fastgemm {

class HalfWeights;
class PanelWeights;

// Shallower columns would spend more on folding their lanes than tiles waste on empty ones. One
// vector is held back for the row of ones that zero points may need.
constexpr bool suits_column_major_gemv(Index vectors, Index depth) {
  return vectors < kMaxColumnMajorVectors && depth >= 16 * vectors;
}

class Weights {
 public:
  // Chooses the format for a matrix. With `in_order` its sums must follow the order of the depth.
  static std::unique_ptr<Weights> pack(const Kernel& kernel, Type type, const Matrix& b,
                                       Index depth, Index columns, bool in_order, const Team& team);

  Weights(const Kernel& kernel, Type type, Slice depth, Index columns)
      : kernel(kernel), type(type), depth(depth), columns(columns) {}
  Weights(Weights&&) = default;
  virtual ~Weights() = default;

  // A format answers one of these four, which decides how a product reads it.
  virtual const PanelWeights* as_panels() const { return nullptr; }
  virtual Matrix as_matrix() const { return {}; }
  virtual const HalfWeights* as_halves() const { return nullptr; }
  virtual const GroupedPanels* as_grouped() const { return nullptr; }

  virtual Index bytes() const = 0;
  // Writes the matrix that was packed, for the formats that are packed from one.
  virtual void unpack(const Matrix& /*target*/, const Team& /*team*/) const {}

  const Kernel& kernel;
  const Type type;  // that products compute with
  const Slice depth;
  const Index columns;
};

}  // namespace fastgemm
