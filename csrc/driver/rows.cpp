#include "driver/rows.h"

#include "driver/patches.h"

namespace fastgemm {
namespace {

RowScales scales_from(const RowScales& s, Index i) {
  return {s.highest + i, s.lowest + i, s.scale + i, s.reciprocal + i, s.zero_point + i};
}

bool must_pack(const Engine& engine, Byte flip) {
  return engine.packed_row_bytes != 0 || (flip != 0 && !engine.tile_flips);
}

RowTable fetch_rows(const Task& task, Range rows, const Slice& slice, Index reach) {
  const Product& p = task.product;
  if (p.patches != nullptr) return patch_rows(p, rows, slice, reach, task.scratch);
  if (!p.quantizes_rows)
    return matrix_rows(*p.kernel, p.a, p.element_bytes(), p.m, rows, slice, reach, task.scratch);
  const Matrix quantized = quantize_rows(task, rows, slice);
  return table_of(quantized.data, quantized.row_stride, rows.size(), slice.length, task.scratch);
}

}  // namespace

RowScales take_row_scales(Index rows, Scratch& scratch) {
  return {scratch.take_zeros<std::int32_t>(rows), scratch.take_zeros<std::int32_t>(rows),
          scratch.take<float>(rows), scratch.take<float>(rows), scratch.take<std::int32_t>(rows)};
}

RowTable table_of(const Byte* first, Index stride, Index rows, Index length, Scratch& scratch) {
  const TableBuilder table(rows, 1, scratch);
  table.point_at(first, stride);
  return table.finish(length);
}

Matrix copy_rows(const Kernel& kernel, const Matrix& matrix, Index element_bytes, Range rows,
                 const Slice& slice, Scratch& scratch) {
  const Index stride = align_up(slice.length * element_bytes, kMaxVectorBytes) | 64;
  const Matrix copy{scratch.take(rows.size() * stride), stride, element_bytes};
  copy_matrix(kernel, element_bytes, rows.size(), slice.length,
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
  Byte* quantized = task.scratch.take(rows.size() * stride);
  const auto floats = [&](Range some, Slice part) {
    return matrix_rows(*p.kernel, p.a, 4, p.m, some, part,
                       align_up(part.length * 4, p.kernel->vector_bytes), task.scratch);
  };
  // Few enough rows that the second pass finds them in L1, and can fetch the next ones beside them.
  const Index height = std::clamp<Index>(6144 / p.depth.length & -kRowBundle, kRowBundle, 96);
  for_each_piece(rows, height, [&](Range some) {
    const Scratch::Scope scope(task.scratch);
    const RowScales scales = scales_from(task.scales, some.begin - task.rows.begin);
    const RowTable table = floats(some, slice);
    if (slice.begin == 0) {
      ops.measure_rows(table, some.size(), scales);
      for_each_piece({slice.length, p.depth.length}, 4096, [&](Range k) {
        const Scratch::Scope inner(task.scratch);
        ops.measure_rows(floats(some, {0, 1, k.begin, k.size()}), some.size(), scales);
      });
      ops.choose_scales(some.size(), scales);
    }
    ops.quantize_rows(table, some.size(), scales, p.engine().unsigned_rows,
                      quantized + (some.begin - rows.begin) * stride, stride,
                      height * p.a.row_stride);
  });
  return {quantized, stride, 1};
}

RowTable prepare_rows(const Engine& engine, const RowTable& source, Index rows, Byte flip,
                      RowSums sums, Scratch& scratch) {
  const Index padded = align_up(source.length, engine.depth_step);
  if (!must_pack(engine, flip)) {
    if (sums.data != nullptr)
      engine.pack_rows({source, rows, flip, nullptr, 0, sums.data, sums.factor});
    return {source.pointers, source.pitch, source.segments, padded};
  }
  const Index written = (source.segments - 1) * padded + align_up(source.length, kMaxVectorBytes);
  const Index stride = align_up(written * std::max(engine.packed_row_bytes, 1), 64) | 64;
  Byte* packed = scratch.take(align_up(rows, kRowBundle) * stride);
  engine.pack_rows({source, rows, flip, packed, stride, sums.data, sums.factor});
  return table_of(packed, stride, rows, source.segments * padded, scratch);
}

RowTable tile_rows(const Task& task, Range rows, const Slice& slice, RowSums sums) {
  const Product& p = task.product;
  const Engine& engine = p.engine();
  const Byte flip = row_flip(p);
  const bool in_vectors = must_pack(engine, flip) || sums.data != nullptr;
  const Index reach =
      align_up(slice.length, in_vectors ? p.kernel->vector_bytes : engine.depth_step) *
      engine.element_bytes;
  return prepare_rows(engine, fetch_rows(task, rows, slice, reach), rows.size(), flip, sums,
                      task.scratch);
}

}  // namespace fastgemm
