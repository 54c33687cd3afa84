// Calls on single arrays.
#include <numeric>

#include "bindings/bindings.h"
#include "driver/output.h"
#include "driver/quantize.h"
#include "driver/weight_scan.h"

namespace fastgemm {
namespace {

py::object new_like(const Array& array, Type type) {
  Shape shape;
  for (int i = 0; i < array.ndim; ++i) shape.append(array.shape[i]);
  return new_array(type, shape);
}

Index product_of(const Array& array, int first_axis, int end_axis) {
  return std::accumulate(array.shape + first_axis, array.shape + end_axis, Index{1},
                         std::multiplies<>());
}

// For a dense array. An axis of -1 makes it one channel.
Channels channels_of(const Array& x, int axis) {
  return {x.data, x.type, product_of(x, 0, std::max(axis, 0)), axis < 0 ? 1 : x.shape[axis],
          product_of(x, axis + 1, x.ndim)};
}

template <class T>
void fill_from(py::handle value, Index count, T* target) {
  const std::vector<T> values = values_of<T>(value);
  for (Index i = 0; i < count; ++i) target[i] = values[values.size() > 1 ? i : 0];
}

// (q, scales, zero points), or None if x is not finite. With no scale, it measures x.
py::object quantize(py::handle kernel, py::handle x, int axis, int low, bool symmetric,
                    py::handle scale, py::handle zero_point) {
  const Kernel& chosen = kernel_at(kernel);
  const Array array = view_checked(x);
  const Channels source = channels_of(array, axis);
  const py::object q = new_like(array, low < 0 ? Type::kInt8 : Type::kUint8),
                   scales = new_array(Type::kFloat32, {1, {source.count}}),
                   zeros = new_array(Type::kInt32, {1, {source.count}});
  auto* scale_data = data_of<float>(scales);
  auto* zero_data = data_of<std::int32_t>(zeros);
  Byte* target = data_of(q);
  const bool measures = scale.is_none();
  if (!measures) {
    fill_from(scale, source.count, scale_data);
    fill_from(zero_point, source.count, zero_data);
  }
  bool finite = true;
  run_released(static_cast<double>(source.size()) / 2, [&](const Team& team) {
    if (measures) measure_channels(chosen, source, symmetric, low, scale_data, zero_data, team);
    const Range limits{low + (measures && symmetric ? 1 : 0), low + 256};
    finite = quantize_channels(chosen, source, scale_data, zero_data, limits, target, team);
  });
  if (!finite) return py::none();
  return py::make_tuple(q, scales, zeros);
}

py::object dequantize(py::handle kernel, py::handle q, int axis, py::handle scale,
                      py::handle zero_point) {
  const Kernel& chosen = kernel_at(kernel);
  const Array array = view_checked(q);
  const Channels source = channels_of(array, axis);
  py::object result = new_like(array, Type::kFloat32);
  Byte* target = data_of(result);
  std::vector<float> scales(source.count);
  std::vector<std::int32_t> zeros(source.count);
  fill_from(scale, source.count, scales.data());
  fill_from(zero_point, source.count, zeros.data());
  run_released(static_cast<double>(source.size()) / 2, [&](const Team& team) {
    dequantize_channels(chosen, source, scales.data(), zeros.data(), target, team);
  });
  return result;
}

// Declines all but dense, aligned sums that match the plan.
py::object requantize_array(py::handle kernel, py::handle accumulators, py::handle plan) {
  const std::optional<Array> sums = view_array(accumulators);
  if (!sums || (sums->type != Type::kInt32 && sums->type != Type::kInt64) || !sums->is_dense() ||
      (sums->flags & py::detail::npy_api::NPY_ARRAY_ALIGNED_) == 0)
    return py::none();
  Product p;
  p.kernel = &kernel_at(kernel);
  p.plan = &from_capsule<Plan>(plan);
  const Index size = product_of(*sums, 0, sums->ndim);
  p.m = sums->ndim > 1 ? sums->shape[sums->ndim - 2] : 1;
  p.n = sums->ndim > 0 ? sums->shape[sums->ndim - 1] : 1;
  if (!p.plan->suits(p.m, p.n)) return py::none();
  py::object result = new_like(*sums, p.plan->result);
  if (size == 0) return result;
  // Axes that no parameter runs along are merged.
  if (p.plan->rows < 0) {
    if (p.plan->columns < 0) p.n = size;
    p.m = size / p.n;
  }
  const Index from_bytes = size_of(sums->type), to_bytes = size_of(p.plan->result);
  Byte* target = data_of(result);
  run_released(static_cast<double>(size), [&](const Team& team) {
    for (Index at = 0; at < size; at += p.m * p.n) {
      p.out = {target + at * to_bytes, p.n * to_bytes, to_bytes};
      requantize(p, {sums->data + at * from_bytes, p.n * from_bytes, from_bytes}, sums->type, team);
    }
  });
  return result;
}

py::object crowded_minimums(py::handle weights, bool depth_is_rows) {
  const Array w = view_checked(weights);
  const auto offsets = find_crowded_minimums(w.data, w.shape[0], w.shape[1], depth_is_rows,
                                             w.type == Type::kInt8 ? 0x80 : 0);
  py::object result = new_array(Type::kInt64, {1, {static_cast<Index>(offsets.size())}});
  std::copy(offsets.begin(), offsets.end(), data_of<std::int64_t>(result));
  return result;
}

}  // namespace

void bind_elementwise(py::module_& module) {
  module.def("quantize", quantize);
  module.def("dequantize", dequantize);
  module.def("requantize", requantize_array);
  module.def("crowded_minimums", crowded_minimums);
}

}  // namespace fastgemm
