// Packs, unpacks and widens panels of 16-bit floats.
#include "weights/half.h"

namespace fastgemm {

template <class Action>
void HalfWeights::for_each_panel_piece(const Team& team, Action action) const {
  for_each_block(team.sized_for(static_cast<double>(bytes())), depth.length, 512, columns, width(),
                 [&](Range k, Range some, Worker& worker) {
                   action(k, some, Matrix{at(k.begin, some.begin), width() * 2, 2});
                   worker.did(16 * k.size() * some.size());
                 });
}

HalfWeights::HalfWeights(const Kernel& kernel, Number number, const Matrix& b, Index depth,
                         Index columns, const Team& team)
    : Weights(kernel, Type::kFloat32, {0, 1, 0, depth}, columns),
      number(number),
      data_(allocate(checked_product(round_up(columns, width()), checked_product(depth, 2)))) {
  for_each_panel_piece(team, [&](Range k, Range some, const Matrix& panel) {
    if (some.size() < width()) std::memset(panel.data, 0, k.size() * panel.row_stride);
    kernel.elementwise->copy(2, k.size(), some.size(), b.from(k.begin, some.begin), panel);
  });
}

void HalfWeights::unpack(const Matrix& target, const Team& team) const {
  for_each_panel_piece(team, [&](Range k, Range some, const Matrix& panel) {
    kernel.elementwise->copy(2, k.size(), some.size(), panel, target.from(k.begin, some.begin));
  });
}

void HalfWeights::widen(const Slice& slice, Range some, const Panels& target) const {
  Byte* panel = target.data;
  for (Index j = some.begin; j < some.end; j += width(), panel += target.panel_stride)
    kernel.elementwise->widen(number, at(slice.begin, j), slice.length * width(), panel);
}

}  // namespace fastgemm
