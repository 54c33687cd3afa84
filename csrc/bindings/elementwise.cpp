// Calls on single arrays, which Python has checked and made dense.
#include "bindings/bindings.h"
#include "driver/output.h"
#include "driver/quantize.h"
#include "driver/weight_scan.h"

namespace fastgemm {
namespace {

template <class T>
using Vector = py::array_t<T, py::array::c_style>;

Channels channels_of(py::handle x) {
  const Array array = view_checked(x);
  return {array.data, array.shape[0], array.shape[1], array.shape[2]};
}

py::tuple measure(py::handle kernel, py::handle x, bool symmetric, int low) {
  const Kernel& chosen = kernel_at(kernel);
  const Channels source = channels_of(x);
  Vector<float> scales(source.count);
  Vector<std::int32_t> zero_points(source.count);
  run_released(static_cast<double>(source.size()) / 2, [&](const Team& team) {
    measure_channels(chosen, source, symmetric, low, scales.mutable_data(),
                     zero_points.mutable_data(), team);
  });
  return py::make_tuple(scales, zero_points);
}

bool quantize(py::handle kernel, py::handle x, const Vector<float>& scales,
              const Vector<std::int32_t>& zero_points, int low, int high, py::handle out) {
  const Kernel& chosen = kernel_at(kernel);
  const Channels source = channels_of(x);
  Byte* target = view_checked(out).data;
  bool finite = true;
  run_released(static_cast<double>(source.size()) / 2, [&](const Team& team) {
    finite = quantize_channels(chosen, source, scales.data(), zero_points.data(), {low, high + 1},
                               target, team);
  });
  return finite;
}

py::tuple quantize_multipliers(const py::array_t<double, py::array::c_style>& reals) {
  const std::vector<py::ssize_t> shape(reals.shape(), reals.shape() + reals.ndim());
  Vector<std::int32_t> multipliers(shape), shifts(shape);
  for (Index i = 0; i < reals.size(); ++i)
    std::tie(multipliers.mutable_data()[i], shifts.mutable_data()[i]) =
        quantize_multiplier(reals.data()[i]);
  return py::make_tuple(multipliers, shifts);
}

// sums and out are (batch, rows, columns).
void requantize_batch(py::handle kernel, py::handle sums, py::handle plan, py::handle out) {
  const Array source = view_checked(sums), target = view_checked(out);
  Product p;
  p.kernel = &kernel_at(kernel);
  p.plan = &from_capsule<Plan>(plan);
  p.m = source.shape[1];
  p.n = source.shape[2];
  run_released(static_cast<double>(source.shape[0] * p.m * p.n), [&](const Team& team) {
    for (Index item = 0; item < source.shape[0]; ++item) {
      Matrix from = source.matrix(true, true);
      from.data += item * source.strides[0];
      p.out = target.matrix(true, true);
      p.out.data += item * target.strides[0];
      requantize(p, from, source.type, team);
    }
  });
}

Vector<std::int64_t> crowded_minimums(py::handle weights, bool depth_is_rows) {
  const Array w = view_checked(weights);
  const auto offsets = find_crowded_minimums(w.data, w.shape[0], w.shape[1], depth_is_rows,
                                             w.type == Type::kInt8 ? 0x80 : 0);
  return Vector<std::int64_t>(static_cast<py::ssize_t>(offsets.size()), offsets.data());
}

}  // namespace

void bind_elementwise(py::module_& module) {
  module.def("measure", measure);
  module.def("quantize", quantize);
  module.def("quantize_multipliers", quantize_multipliers);
  module.def("requantize", requantize_batch);
  module.def("crowded_minimums", crowded_minimums);
}

}  // namespace fastgemm
