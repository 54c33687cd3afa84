// Packs panels with the kernel's packers, and finds their column sums and whether they are safe.
#include "weights/panels.h"

namespace fastgemm {

PanelLayout::PanelLayout(const Kernel& kernel, Type type, const Slice& depth, Index columns,
                         bool compact)
    : kernel_(kernel),
      gemm_(kernel.engine(type).gemm),
      type_(type),
      count_((columns - 1) / gemm_.panel_columns + 1),
      segment_depth_(align_up(checked_product(depth.length, 1), gemm_.depth_step)),
      depth_stride_(gemm_.panel_columns * size_of(type)) {
  // Tiles ignore the lanes past the last column, so those may overlap the next row.
  if (compact && type == Type::kFloat32 && count_ == 1)
    depth_stride_ = columns * 4 < kernel.vector_bytes ? columns * 4
                                                      : align_up(columns * 4, kernel.vector_bytes);
  panel_stride_ = odd_stride(checked_product(segment_depth_, depth.segments * depth_stride_));
}

Panels PanelLayout::at(Byte* data, bool* safe, Index segment, Index k, Index column) const {
  const Index panel = column >> __builtin_ctz(gemm_.panel_columns);
  return {data + panel * panel_stride_ + (segment * segment_depth_ + k) * depth_stride_,
          panel_stride_, depth_stride_, safe != nullptr ? safe + panel : nullptr, 0};
}

bool PanelLayout::pack_values(const Matrix& b, Index depth, Index columns, const Panels& target,
                              std::int32_t* sums, Scratch& scratch) const {
  const Index element = size_of(type_);
  const Byte flip = flip_of(shift_to(gemm_.unsigned_columns, type_));
  if (depth_stride_ < gemm_.panel_columns * element) {
    kernel_.elementwise->copy(element, depth, columns, b, {target.data, depth_stride_, element});
    return false;
  }
  if (b.column_stride == element)
    return gemm_.pack_row_major(
        {b.data, b.row_stride, depth, columns, flip, target.data, panel_stride_, sums});
  if (b.row_stride == element)
    return gemm_.pack_column_major(
        {b.data, b.column_stride, depth, columns, flip, target.data, panel_stride_, sums});
  // Any other layout is first made row-major, a piece at a time.
  constexpr Index kPiece = 64;
  const Matrix dense{scratch.take(kPiece * columns * element), columns * element, element};
  for_each_piece({0, depth}, kPiece, [&](Range k) {
    kernel_.elementwise->copy(element, k.size(), columns, b.from(k.begin, 0), dense);
    pack_values(dense, k.size(), columns, at(target.data, nullptr, 0, k.begin), nullptr, scratch);
  });
  return false;
}

void PanelLayout::pack(const Matrix& b, Index depth, Index columns, const Panels& target,
                       std::int32_t* sums, Scratch& scratch) const {
  const Scratch::Scope scope(scratch);
  const bool summed = pack_values(b, depth, columns, target, sums, scratch);
  const Index padded = align_up(depth, gemm_.depth_step);
  for (Index p = 0; target.safe != nullptr && p * gemm_.panel_columns < columns; ++p)
    target.safe[p] &= gemm_.is_safe(target.data + p * panel_stride_, padded);
  if (sums == nullptr || summed) return;
  // The column sums are a row of ones times the panels.
  const Byte* ones = static_cast<Byte*>(std::memset(scratch.take(padded), 1, padded));
  const Byte* rows[kRowBundle] = {ones, ones, ones, ones};
  if (gemm_.packed_row_bytes != 0) {
    const Index stride = align_up(padded, kMaxVectorBytes) * gemm_.packed_row_bytes;
    Byte* packed = scratch.take(kRowBundle * stride);
    gemm_.pack_rows({{rows, kRowBundle, 1, padded}, 1, 0, packed, stride, nullptr, 0});
    std::fill_n(rows, kRowBundle, packed);
  }
  gemm_.multiply({{rows, kRowBundle, 1, padded},
                  target,
                  1,
                  columns,
                  {},
                  reinterpret_cast<Byte*>(sums),
                  0,
                  true,
                  false});
}

PanelWeights::PanelWeights(const Kernel& kernel, Type type, const Matrix& b, Slice depth,
                           Index columns, const Team& team)
    : Weights(kernel, type, depth, columns),
      layout_(kernel, type, depth, columns, true),
      data_(allocate(layout_.bytes() + kMaxVectorBytes)) {
  // The unused lanes of a narrow panel must not hold subnormals, which are slow to multiply.
  if (layout_.count() == 1) std::memset(data_.get(), 0, layout_.bytes() + kMaxVectorBytes);
  if (layout_.checks_safety()) {
    safe_ = std::make_unique<bool[]>(layout_.count());
    std::fill_n(safe_.get(), layout_.count(), true);
  }
  if (depth.elements() == 0) return;
  if (kernel.engine(type).integer_sums)
    for_each_slice(depth, kSpanDepth,
                   [&](Slice, bool, bool) { sums_.resize(sums_.size() + sums_pitch()); });
  const Index width = b.column_stride == size_of(type) ? 512 : kMaxPanelColumns;
  const Team packers = team.sized_for(static_cast<double>(layout_.bytes()) / 16);
  for_each_block(packers, 1, 1, columns, width, [&](Range, Range some, Worker& worker) {
    std::int32_t* sums = sums_.empty() ? nullptr : sums_.data() + some.begin;
    for_each_slice(depth, kSpanDepth, [&](const Slice& span, bool, bool) {
      // Each piece is summed and checked while it is still in cache.
      for (Index s = span.first_segment; s < span.first_segment + span.segments; ++s) {
        for_each_piece({span.begin, span.begin + span.length}, 512, [&](Range k) {
          layout_.pack(b.from(s * depth.length + k.begin, some.begin), k.size(), some.size(),
                       panels({s, 1, k.begin, k.size()}, some.begin), sums, worker.scratch);
          worker.did(16 * width * k.size());
        });
      }
      if (sums != nullptr) sums += sums_pitch();
    });
  });
}

void PanelWeights::unpack(const Matrix& target, const Team& team) const {
  const GemmKernel& gemm = kernel.engine(type).gemm;
  const Index element = size_of(type), run = gemm.interleave;
  const Byte flip = flip_of(shift_to(gemm.unsigned_columns, type));
  for_each_block(team, depth.length, 4096, columns, gemm.panel_columns,
                 [&](Range k, Range some, Worker& worker) {
                   const Panels from = panels({0, 1, k.begin, k.size()}, some.begin);
                   // Every run-th row of the panel is one strided matrix.
                   for (Index i = 0; i < std::min(run, k.size()); ++i) {
                     const Matrix to{target.at(k.begin + i, some.begin), run * target.row_stride,
                                     target.column_stride};
                     kernel.elementwise->copy(
                         element, ceil_div(k.size() - i, run), some.size(),
                         {from.data + i, run * from.depth_stride, run * element}, to);
                   }
                   for (Index row = k.begin; flip != 0 && row < k.end; ++row) {
                     for (Index j = some.begin; j < some.end; ++j) *target.at(row, j) ^= flip;
                   }
                   worker.did(16 * k.size() * some.size());
                 });
}

}  // namespace fastgemm
