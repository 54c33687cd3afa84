// Rows are copied only to flip, widen, pair or quantize them, or where a vector would overrun them.
#include "ops/gemm/rows.h"

namespace fastgemm {

Ranges take_ranges(Index count, Scratch& scratch) {
  return {scratch.take_zeros<std::int32_t>(count), scratch.take_zeros<std::int32_t>(count),
          scratch.take<float>(count), scratch.take<float>(count),
          scratch.take<std::int32_t>(count)};
}

RowTable table_of(const Byte* first, Index stride, Index rows, Index length, Scratch& scratch) {
  const TableBuilder table(rows, 1, scratch);
  table.point_at(first, stride);
  return table.finish(length);
}

Matrix copy_rows(const Kernel& kernel, const Matrix& matrix, Index element_bytes, Range rows,
                 const Slice& slice, Scratch& scratch) {
  const Index stride = odd_stride(slice.length * element_bytes);
  const Matrix copy{scratch.take(rows.size() * stride), stride, element_bytes};
  kernel.elementwise->copy(element_bytes, rows.size(), slice.length,
                           matrix.from(rows.begin, slice.begin), copy);
  return copy;
}

RowTable matrix_rows(const Kernel& kernel, const Matrix& matrix, Index element_bytes,
                     Index total_rows, Range rows, const Slice& slice, Index reach,
                     Scratch& scratch) {
  const TableBuilder table(rows.size(), 1, scratch);
  const Index bytes = slice.length * element_bytes;
  const Index in_place =
      matrix.column_stride != element_bytes
          ? rows.begin
          : std::clamp(loose_rows(matrix, total_rows, bytes, reach - bytes), rows.begin, rows.end);
  table.point_at(matrix.at(rows.begin, slice.begin), matrix.row_stride);
  if (in_place < rows.end) {
    const Matrix copy =
        copy_rows(kernel, matrix, element_bytes, {in_place, rows.end}, slice, scratch);
    table.point_at(copy.data, copy.row_stride, in_place - rows.begin);
  }
  return table.finish(slice.length);
}

Matrix quantize_rows(const Task& task, Range rows, const Slice& slice) {
  const Product& p = task.product;
  const Elementwise& ops = *p.kernel->elementwise;
  const Index stride = align_up(slice.length, p.kernel->vector_bytes);
  const Matrix quantized{task.scratch.take(rows.size() * stride), stride, 1};
  const auto floats = [&](Range some, Slice part) {
    return matrix_rows(*p.kernel, p.a, 4, p.m, some, part,
                       align_up(part.length * 4, p.kernel->vector_bytes), task.scratch);
  };
  // Few enough rows go together that the second pass finds them in L1, with room for the next ones.
  const Index height = std::clamp<Index>(6144 / p.depth.length & -kRowBundle, kRowBundle, 96);
  for_each_piece(rows, height, [&](Range some) {
    const Scratch::Scope scope(task.scratch);
    const Ranges& all = task.ranges;
    const Index i = some.begin - task.rows.begin;
    const Ranges scales{all.highest + i, all.lowest + i, all.scale + i, all.reciprocal + i,
                        all.zero_point + i};
    const RowTable table = floats(some, slice);
    if (slice.begin == 0) {
      ops.measure_rows(table, some.size(), scales);
      for_each_piece({slice.length, p.depth.length}, 4096, [&](Range k) {
        const Scratch::Scope inner(task.scratch);
        ops.measure_rows(floats(some, {0, 1, k.begin, k.size()}), some.size(), scales);
      });
      ops.choose_scales(some.size(), scales, ScaleRule::kAsymmetric);
    }
    ops.quantize_rows(table, some.size(), scales, p.engine().gemm.unsigned_rows,
                      quantized.from(some.begin - rows.begin, 0), height * p.a.row_stride);
  });
  return quantized;
}

static RowTable fetch_rows(const Task& task, Range rows, const Slice& slice, Index reach) {
  const Product& p = task.product;
  if (p.source != nullptr) return p.source->fetch(p, rows, slice, reach, task.scratch);
  if (!p.quantizes_rows)
    return matrix_rows(*p.kernel, p.a, size_of(p.a_type), p.m, rows, slice, reach, task.scratch);
  const Matrix quantized = quantize_rows(task, rows, slice);
  return table_of(quantized.data, quantized.row_stride, rows.size(), slice.length, task.scratch);
}

RowTable tile_rows(const Task& task, Range rows, const Slice& slice, std::int32_t* sums,
                   std::int32_t factor) {
  const Product& p = task.product;
  const GemmKernel& gemm = p.engine().gemm;
  const Byte flip = row_flip(p);
  const bool packs = gemm.packed_row_bytes != 0 || (flip != 0 && !gemm.tile_flips);
  const Index padded = align_up(slice.length, gemm.depth_step);
  const Index reach =
      packs || sums != nullptr ? align_up(slice.length, p.kernel->vector_bytes) : padded;
  const RowTable source = fetch_rows(task, rows, slice, reach * size_of(p.a_type));
  if (!packs) {
    if (sums != nullptr) gemm.pack_rows({source, rows.size(), flip, nullptr, 0, sums, factor});
    return {source.pointers, source.pitch, source.segments, padded};
  }
  const Index written = (source.segments - 1) * padded + align_up(source.length, kMaxVectorBytes);
  const Index stride = odd_stride(written * std::max(gemm.packed_row_bytes, 1));
  Byte* packed = task.scratch.take(align_up(rows.size(), kRowBundle) * stride);
  gemm.pack_rows({source, rows.size(), flip, packed, stride, sums, factor});
  return table_of(packed, stride, rows.size(), source.segments * padded, task.scratch);
}

}  // namespace fastgemm
