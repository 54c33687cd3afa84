#include "driver/convolution.h"

#include <pybind11/stl.h>

#include "bindings/bindings.h"

namespace fastgemm {
namespace {

// Stride, dilation, and the padding before and after; a padding of -1 means "same".
using AxisSpec = std::array<Index, 4>;

struct Layer {
  Convolution convolution;
  Type type;
  AxisSpec y, x;
};

// No outputs, if the filter is larger than the padded image.
Window window_over(Index size, Index taps, const AxisSpec& spec) {
  auto [stride, dilation, before, after] = spec;
  const Index span = (taps - 1) * dilation + 1;
  if (before < 0) {
    const Index total = std::max<Index>((ceil_div(size, stride) - 1) * stride + span - size, 0);
    before = total / 2;
    after = total - before;
  }
  const Index room = size + before + after - span;
  return {size, taps, stride, dilation, before, room < 0 ? 0 : room / stride + 1};
}

py::capsule make_convolution(py::handle kernel, py::handle filters, py::handle plan, AxisSpec y,
                             AxisSpec x, Index groups) {
  const Array w = view_checked(filters);
  const FilterShape shape{w.shape[0], w.shape[1], w.shape[2], w.shape[3], groups, x[1]};
  const Kernel& chosen = kernel_at(kernel);
  const Plan& widest = from_capsule<Plan>(plan);
  std::unique_ptr<Layer> layer;
  run_released(static_cast<double>(w.shape[0] * w.strides[0]), [&](const Team& team) {
    layer = std::make_unique<Layer>(
        Layer{Convolution(chosen, w.type, w.data, shape, widest, team), w.type, y, x});
  });
  return to_capsule(std::move(layer));
}

py::tuple output_size(py::handle capsule, Index height, Index width) {
  const auto& layer = from_capsule<Layer>(capsule);
  const FilterShape& filter = layer.convolution.shape();
  return py::make_tuple(window_over(height, filter.height, layer.y).outputs,
                        window_over(width, filter.width, layer.x).outputs);
}

}  // namespace

py::object convolve(py::handle capsule, py::handle images, py::handle plans, py::handle out) {
  const auto& layer = from_capsule<Layer>(capsule);
  const FilterShape& filter = layer.convolution.shape();
  const std::optional<Array> input = view_array(images);
  if (!input || input->ndim != 4 || !input->is_dense() ||
      input->shape[3] != filter.channels * filter.groups)
    return py::none();
  const Plan* plan = find_plan(plans, input->type, layer.type);
  const Window y = window_over(input->shape[1], filter.height, layer.y),
               x = window_over(input->shape[2], filter.width, layer.x);
  if (plan == nullptr || y.outputs == 0 || x.outputs == 0) return py::none();
  py::object result = result_array(
      out, plan->result, {4, {input->shape[0], y.outputs, x.outputs, filter.outputs}}, {&*input});
  if (!result || !view_checked(result).is_dense()) return py::none();
  Byte* target = view_checked(result).data;
  const auto outputs =
      static_cast<double>(input->shape[0] * y.outputs * x.outputs * filter.outputs);
  run_released(
      outputs * static_cast<double>(filter.height * filter.width * filter.channels + 8) / 32,
      [&](const Team& team) {
        layer.convolution.run(input->data, input->type, input->shape[0], y, x, *plan, target, team);
      });
  return result;
}

void bind_convolution(py::module_& module) {
  module.def("make_convolution", make_convolution);
  module.def("output_size", output_size);
  module.def("convolve", convolve);
}

}  // namespace fastgemm
