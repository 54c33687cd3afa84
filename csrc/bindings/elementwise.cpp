// The calls on single arrays.
#include "bindings/bindings.h"
#include "ops/quantize/quantize.h"
#include "weights/safety.h"

namespace fastgemm {
namespace {

// A new array with a value for each channel, from one value or that many, or unset from None.
template <class T>
py::object per_channel(Type type, py::handle value, Index count) {
  py::object array = new_array(type, {1, {count}});
  const std::vector<T> values = value.is_none() ? std::vector<T>() : values_of<T>(value);
  if (values.size() == 1)
    std::fill_n(data_of<T>(array), count, values[0]);
  else
    std::copy_n(values.begin(), std::min<Index>(count, values.size()), data_of<T>(array));
  return array;
}

// The result, scales and zero points, or None if x is not valid. With no scale, it measures x.
py::object convert(py::handle kernel, py::handle x, int axis, py::handle dtype, bool symmetric,
                   py::handle scale, py::handle zero_point) {
  const Array array = view_checked(x);
  const Type type = type_checked(dtype);
  Convert op(kernel_at(kernel), Channels(array, axis));
  const py::object result = new_array(type, array.shape),
                   scales = per_channel<float>(Type::kFloat32, scale, op.x.count),
                   zeros = per_channel<std::int32_t>(Type::kInt32, zero_point, op.x.count);
  op.out = data_of(result);
  op.scales = data_of<float>(scales);
  op.zero_points = data_of<std::int32_t>(zeros);
  op.low = type == Type::kInt8 ? -128 : 0;
  op.measures = scale.is_none();
  op.symmetric = symmetric;
  run_released(op);
  if (!op.is_valid) return py::none();
  return py::make_tuple(result, scales, zeros);
}

// Declines all but dense, aligned sums that match the plan.
py::object requantize(py::handle kernel, py::handle accumulators, py::handle plans) {
  const Plan* plan = from_capsule<Plans>(plans).find(Type::kInt32, Type::kInt32);
  Array sums;
  if (plan == nullptr || !view_array(accumulators, sums) ||
      (sums.type != Type::kInt32 && sums.type != Type::kInt64) || !sums.is_dense ||
      reinterpret_cast<Index>(sums.data) % size_of(sums.type) != 0)
    return py::none();
  Requantize op(kernel_at(kernel), *plan, sums);
  if (!op.suits_plan()) return py::none();
  py::object result = new_array(plan->stage.result, sums.shape);
  op.write_to(data_of(result));
  run_released(op);
  return result;
}

py::object crowded_minimums(py::handle weights, bool depth_is_rows) {
  const Array w = view_checked(weights);
  const auto offsets = find_crowded_minimums(w.data, w.shape[0], w.shape[1], depth_is_rows,
                                             w.type == Type::kInt8 ? 0x80 : 0);
  return py::array_t<std::int64_t>(static_cast<Index>(offsets.size()), offsets.data());
}

}  // namespace

void bind_elementwise(py::module_& module) {
  module.def("convert", convert);
  module.def("requantize", requantize);
  module.def("crowded_minimums", crowded_minimums);
}

}  // namespace fastgemm
