// Calls on single arrays, which Python has checked and made dense.
#include <atomic>

#include "bindings/bindings.h"
#include "driver/blocking.h"
#include "driver/output.h"
#include "driver/weight_scan.h"

namespace fastgemm {
namespace {

template <class T>
using Vector = py::array_t<T, py::array::c_style>;

// x and out are (outer, channels, inner), with one scale and zero point to each channel.
bool quantize(py::handle kernel, py::handle x, const Vector<float>& scales,
              const Vector<std::int32_t>& zero_points, int low, int high, py::handle out) {
  const Array source = view_checked(x), target = view_checked(out);
  const auto run = kernel_at(kernel).elementwise->quantize;
  const Index channels = source.shape[1], inner = source.shape[2],
              size = source.shape[0] * channels * inner;
  // A period is a stretch whose parameters lie side by side, or are all the same.
  const bool across = channels > 1 && (inner == 1 || (inner < 64 && channels * inner < 4096));
  const Index period = across ? round_up(1024, channels * inner) : (channels > 1 ? inner : size);
  std::vector<float> scale(across ? period + kMaxPanelColumns : 0, 1);
  std::vector<std::int32_t> zero_point(scale.size());
  for (Index i = 0; across && i < period; ++i) {
    scale[i] = scales.data()[i / inner % channels];
    zero_point[i] = zero_points.data()[i / inner % channels];
  }
  std::atomic<bool> finite{true};
  run_released(static_cast<double>(size) / 2, [&](Team team) {
    constexpr Index kTaskSize = 65536;
    team.threads = useful_threads(static_cast<double>(size) / 4, team.threads);
    for_each_task(team, ceil_div(size, kTaskSize), [&](Index task, Worker& worker) {
      float one_scale[kMaxVectorBytes / 4];
      std::int32_t one_zero_point[kMaxVectorBytes / 4];
      for (Index at = task * kTaskSize, end = std::min(at + kTaskSize, size); at < end;) {
        const Index phase = at % period, count = std::min(period - phase, end - at),
                    channel = at / period % channels;
        QuantizeJob job{source.data + at * 4, count, {one_scale, 0}, {one_zero_point, 0}, low, high,
                        target.data + at};
        std::fill(std::begin(one_scale), std::end(one_scale), scales.data()[channel]);
        std::fill(std::begin(one_zero_point), std::end(one_zero_point),
                  zero_points.data()[channel]);
        if (across) {
          job.scale = {scale.data() + phase, 1};
          job.zero_point = {zero_point.data() + phase, 1};
        }
        if (!run(job)) finite = false;
        at += count;
      }
      worker.did(16 * kTaskSize);
    });
  });
  return finite;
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
  module.def("quantize", quantize);
  module.def("requantize", requantize_batch);
  module.def("crowded_minimums", crowded_minimums);
}

}  // namespace fastgemm
