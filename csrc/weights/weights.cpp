// The choice among the formats, and the simplest of them.
#include "weights/panels.h"

namespace fastgemm {
namespace {

// Up to four columns, each contiguous. Panels would be mostly padding.
class ColumnWeights final : public Weights {
 public:
  ColumnWeights(const Kernel& kernel, Type type, const Matrix& b, Index depth, Index columns,
                const Team& team)
      : Weights(kernel, type, {0, 1, 0, depth}, columns),
        data_(allocate(checked_product(depth, columns * size_of(type)))) {
    copy(b, as_matrix(), team);
  }

  Matrix as_matrix() const override {
    return {data_.get(), size_of(type), depth.length * size_of(type)};
  }
  Index bytes() const override { return depth.length * columns * size_of(type); }
  void unpack(const Matrix& target, const Team& team) const override {
    copy(as_matrix(), target, team);
  }

 private:
  void copy(const Matrix& source, const Matrix& target, const Team& team) const {
    for_each_block(team, depth.length, 1 << 16, columns, columns,
                   [&](Range k, Range, Worker& worker) {
                     for (Index j = 0; j < columns; ++j)
                       kernel.elementwise->copy(size_of(type), k.size(), 1, source.from(k.begin, j),
                                                target.from(k.begin, j));
                     worker.did(16 * k.size());
                   });
  }

  Buffer data_;
};

}  // namespace

std::unique_ptr<Weights> Weights::pack(const Kernel& kernel, Type type, const Matrix& b,
                                       Index depth, Index columns, bool in_order,
                                       const Team& team) {
  if (columns == 0 || (!in_order && suits_column_major_gemv(columns, depth)))
    return std::make_unique<ColumnWeights>(kernel, type, b, depth, columns, team);
  return std::make_unique<PanelWeights>(kernel, type, b, Slice{0, 1, 0, depth}, columns, team);
}

}  // namespace fastgemm
