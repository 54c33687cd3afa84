// Packed filters, and the call that applies them.
#include "ops/conv/convolution.h"

#include <pybind11/stl.h>

#include "bindings/bindings.h"

namespace fastgemm {
namespace {

py::capsule make_convolution(py::handle kernel, py::handle filters, py::handle zero_point,
                             std::array<Index, 4> y, std::array<Index, 4> x, Index groups) {
  const Array w = view_checked(filters);
  const Kernel& chosen = kernel_at(kernel);
  const PerIndex zeros(values_of<std::int32_t>(zero_point));
  std::unique_ptr<Filters> packed;
  run_released(static_cast<double>(w.shape.product(0, 4)), [&](const Team& team) {
    packed = std::make_unique<Filters>(
        chosen, w.type, w.data, FilterShape{w.shape[0], w.shape[1], w.shape[2], w.shape[3], groups},
        AxisOptions{y[0], y[1], y[2], y[3]}, AxisOptions{x[0], x[1], x[2], x[3]}, zeros, team);
  });
  return to_capsule(std::move(packed));
}

py::tuple output_size(py::handle capsule, Index height, Index width) {
  const auto& filters = from_capsule<Filters>(capsule);
  return py::make_tuple(filters.y.over(height, filters.shape.height).outputs,
                        filters.x.over(width, filters.shape.width).outputs);
}

const char* convolution_path(py::handle filters, py::handle images, py::handle plans) {
  Convolve op(from_capsule<Filters>(filters));
  if (!op.prepare(view_checked(images), from_capsule<Plans>(plans)))
    throw py::value_error("the images do not match");
  return op.path_name();
}

}  // namespace

py::object convolve(py::handle filters, py::handle images, py::handle plans, py::handle out) {
  Convolve op(from_capsule<Filters>(filters));
  Array x, target;
  if (!view_array(images, x) || !op.prepare(x, from_capsule<Plans>(plans))) return py::none();
  py::object result = result_array(out, op.result_type(), op.result_shape(), {&x}, target);
  if (!result || !target.is_dense) return py::none();
  op.write_to(target.data);
  run_released(op);
  return result;
}

void bind_convolution(py::module_& module) {
  module.def("make_convolution", make_convolution);
  module.def("output_size", output_size);
  module.def("convolution_path", convolution_path);
  module.def("convolve", convolve);
}

}  // namespace fastgemm
