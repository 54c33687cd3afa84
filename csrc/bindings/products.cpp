// matmul and its relatives.
#include "bindings/bindings.h"
#include "ops/search/topk.h"

namespace fastgemm {
namespace {

// The operands of a call, and its prepared operation.
struct Call {
  bool prepare(py::handle kernel, py::handle left, py::handle right, py::handle plans) {
    is_packed = PyCapsule_IsValid(right.ptr(), typeid(Weights).name()) != 0;
    if (!view_array(left, a)) return false;
    if (is_packed) return op.prepare(a, from_capsule<Weights>(right), from_capsule<Plans>(plans));
    return kernel && view_array(right, b) &&
           op.prepare(kernel_at(kernel), a, b, from_capsule<Plans>(plans));
  }

  Array a, b;
  bool is_packed;
  Matmul op;
};

py::object topk(py::handle kernel, py::handle a, py::handle b, py::handle plans, Index k) {
  Call call;
  if (!call.prepare(kernel, a, b, plans) || k < 0 || k > call.op.product().n) return py::none();
  const py::object scores = new_array(call.op.result_type(), call.op.result_shape(k)),
                   columns = new_array(Type::kInt64, call.op.result_shape(k));
  TopK top(call.op, k, data_of(scores), data_of<std::int64_t>(columns));
  run_released(top);
  return py::make_tuple(scores, columns);
}

py::dict explain(py::handle kernel, py::handle a, py::handle b, py::handle plans) {
  using py::literals::operator""_a;
  Call call;
  if (!call.prepare(kernel, a, b, plans)) throw py::value_error("the operands do not match");
  call.op.offer_to(nullptr);
  Product p = call.op.product();
  p.m = std::max<Index>(p.m, 1);
  p.n = std::max<Index>(p.n, 1);
  const Team team = current_team();
  const Blocking blocking = choose_blocking(p, team);
  const GemmKernel& gemm = p.engine().gemm;
  const auto& [path, method] = kPathTexts[static_cast<int>(blocking.path)];
  return py::dict(
      "path"_a = path, "method"_a = method,
      "tile"_a = py::make_tuple(gemm.tile_rows, gemm.panel_columns),
      "blocking"_a =
          py::make_tuple(blocking.task_rows, std::min(blocking.block_depth, p.depth.length),
                         blocking.task_columns),
      "threads"_a = blocking.threads, "usable_threads"_a = team.threads,
      "packs_b"_a = blocking.path == Path::kTiles && !p.b_is_packed && !blocking.b_in_place,
      "wide"_a = p.plan->is_wide(p.depth.length), "has_trick"_a = gemm.is_safe != nullptr);
}

}  // namespace

py::object matmul(py::handle kernel, py::handle a, py::handle b, py::handle plans, py::handle out,
                  bool only_uint8) {
  Call call;
  if (!call.prepare(kernel, a, b, plans)) return py::none();
  if (only_uint8 && (call.a.type != Type::kUint8 || call.op.result_type() != Type::kUint8))
    return py::none();
  Array target;
  py::object result = result_array(out, call.op.result_type(), call.op.result_shape(),
                                   {&call.a, call.is_packed ? nullptr : &call.b}, target);
  if (!result) return py::none();
  call.op.write_to(target);
  run_released(call.op);
  return result;
}

py::object linear(py::handle weights, py::handle x, py::handle plans, py::handle out) {
  return matmul({}, x, weights, plans, out);
}

void bind_products(py::module_& module) {
  module.def("matmul", [](py::handle kernel, py::handle a, py::handle b, py::handle plans,
                          py::handle out) { return matmul(kernel, a, b, plans, out); });
  module.def("linear", linear);
  module.def("topk", topk);
  module.def("explain", explain);
}

}  // namespace fastgemm
