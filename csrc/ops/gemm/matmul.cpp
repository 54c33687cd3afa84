// Resolves the shapes of two arrays into one batched Product.
#include "ops/gemm/matmul.h"

namespace fastgemm {

bool Matmul::prepare(const Kernel& kernel, const Array& a, const Array& b, const Plans& plans) {
  const int ndim = b.shape.ndim;
  if (ndim == 0) return false;
  has_columns_ = ndim > 1;
  p_.kernel = &kernel;
  p_.b_type = b.type;
  p_.n = has_columns_ ? b.shape[ndim - 1] : 1;
  p_.b = b.matrix(true, has_columns_);
  return prepare_rows(a, &b, b.shape[ndim - (has_columns_ ? 2 : 1)], plans);
}

bool Matmul::prepare(const Array& a, const Weights& b, const Plans& plans) {
  p_.kernel = &b.kernel;
  p_.b_type = b.type;
  p_.n = b.columns;
  p_.b = b.as_matrix();
  p_.panels = b.as_panels();
  p_.halves = b.as_halves();
  p_.grouped = b.as_grouped();
  p_.b_is_packed = true;
  return prepare_rows(a, nullptr, b.depth.length, plans);
}

bool Matmul::prepare_rows(const Array& a, const Array* b, Index depth, const Plans& plans) {
  const int ndim = a.shape.ndim;
  if (ndim == 0 || a.shape[ndim - 1] != depth) return false;
  has_rows_ = ndim > 1;
  p_.m = has_rows_ ? a.shape[ndim - 2] : 1;
  p_.depth = {0, 1, 0, depth};
  p_.a = a.matrix(has_rows_, true);
  p_.plan = plans.find(a.type, p_.b_type);
  // The plan for int32 operands is that of requantize().
  if (p_.plan == nullptr || a.type == Type::kInt32 || !p_.plan->suits(p_.m, p_.n)) return false;
  // Only a layer made from floats has a plan with integer sums for float32 rows.
  const bool quantizes = a.type == Type::kFloat32 && p_.plan->integer_sums;
  p_.a_type = quantizes ? Type::kUint8 : a.type;
  p_.quantizes_rows = quantizes && depth > 0;

  p_.axes = axes_;
  p_.axis_count = std::max({ndim - 2, b != nullptr ? b->shape.ndim - 2 : 0, 0});
  for (int i = 0; i < p_.axis_count; ++i) {
    BatchAxis& axis = axes_[i] = {1, 0, 0, 0};
    const auto broadcast = [&](const Array& array, Index& stride) {
      const int own = i - p_.axis_count + array.shape.ndim - 2;
      if (own < 0 || array.shape[own] == 1) return true;
      if (axis.size != 1 && axis.size != array.shape[own]) return false;
      axis.size = array.shape[own];
      stride = array.strides[own];
      return true;
    };
    if (!broadcast(a, axis.a_stride) || (b != nullptr && !broadcast(*b, axis.b_stride)))
      return false;
  }
  return true;
}

Shape Matmul::result_shape(std::optional<Index> columns) const {
  Shape shape;
  for (int i = 0; i < p_.axis_count; ++i) shape.append(axes_[i].size);
  if (has_rows_) shape.append(p_.m);
  if (columns || has_columns_) shape.append(columns.value_or(p_.n));
  return shape;
}

void Matmul::write_to(const Array& out) {
  p_.to.out = out.matrix(has_rows_, has_columns_);
  for (int i = 0; i < p_.axis_count; ++i) axes_[i].out_stride = out.strides[i];
  merge_axes();
}

void Matmul::offer_to(ResultSink* sink) {
  p_.to.sink = sink;
  merge_axes();
}

// An evenly spaced axis joins the one after it. So does the last with the rows, if it shares one b.
void Matmul::merge_axes() {
  const auto merge = [](const BatchAxis& outer, BatchAxis& inner) {
    if (inner.size == 1) {
      inner = outer;
    } else if (outer.size != 1) {
      if (outer.a_stride != inner.size * inner.a_stride ||
          outer.b_stride != inner.size * inner.b_stride ||
          outer.out_stride != inner.size * inner.out_stride)
        return false;
      inner.size *= outer.size;
    }
    return true;
  };
  BatchAxis rows{p_.m, p_.a.row_stride, 0, p_.to.out.row_stride};
  int& count = p_.axis_count;
  while (count > 0 && p_.plan->rows < 0 && axes_[count - 1].b_stride == 0 &&
         merge(axes_[count - 1], rows))
    --count;
  p_.m = rows.size;
  p_.a.row_stride = rows.a_stride;
  p_.to.out.row_stride = rows.out_stride;
  for (; count > 1 && merge(axes_[count - 2], axes_[count - 1]); --count)
    axes_[count - 2] = axes_[count - 1];
}

}  // namespace fastgemm
