#include "bindings/bindings.h"
#include "driver/blocking.h"
#include "driver/packed.h"
#include "driver/topk.h"

namespace fastgemm {
namespace {

// A call of matmul's kind, with NumPy's rules for vectors and batches.
class Call {
 public:
  // b is an array, or packed weights. Returns false to decline.
  bool parse(py::handle kernel, py::handle a, py::handle b, py::handle plans) {
    a_ = view_array(a).value_or(Array{});
    if (a_.ndim == 0) return false;
    has_rows_ = a_.ndim > 1;
    p.m = has_rows_ ? a_.shape[a_.ndim - 2] : 1;
    p.depth = {0, 1, 0, a_.shape[a_.ndim - 1]};
    p.a = a_.matrix(has_rows_, true);
    if (!(PyCapsule_CheckExact(b.ptr()) ? parse_packed(from_capsule<PackedWeights>(b))
                                        : parse_array(kernel, b)))
      return false;
    // Only a layer made from floats has a plan for float32 rows and integer weights.
    p.plan = find_plan(plans, a_.type, p.b_type);
    p.quantizes_rows = a_.type == Type::kFloat32 && !p.is_real();
    p.a_type = p.quantizes_rows ? Type::kUint8 : a_.type;
    if (p.plan == nullptr || !p.plan->suits(p.m, p.n)) return false;
    if (p.depth.length == 0) p.quantizes_rows = false;
    return parse_batch();
  }

  Shape result_shape(std::optional<Index> k = std::nullopt) const {
    Shape shape;
    for (int i = 0; i < p.axis_count; ++i) shape.append(axes_[i].size);
    if (has_rows_) shape.append(p.m);
    if (k || has_columns_) shape.append(k.value_or(p.n));
    return shape;
  }

  py::object attach_result(py::handle out) {
    py::object result = result_array(out, p.plan->result, result_shape(),
                                     {&a_, p.packed != nullptr ? nullptr : &b_});
    if (!result) return result;
    const Array array = view_checked(result);
    p.out = array.matrix(has_rows_, has_columns_);
    for (int i = 0; i < p.axis_count; ++i) axes_[i].out_stride = array.strides[i];
    return result;
  }

  // Evenly spaced rows of a batch that shares one b make one taller product.
  void merge_batch_into_rows() {
    while (p.axis_count > 0 && p.plan->rows < 0) {
      const BatchAxis& axis = axes_[p.axis_count - 1];
      if (axis.size != 1) {
        if (axis.b_stride != 0) return;
        if (p.m == 1) {
          p.a.row_stride = axis.a_stride;
          p.out.row_stride = axis.out_stride;
        }
        if (axis.a_stride != p.m * p.a.row_stride || axis.out_stride != p.m * p.out.row_stride)
          return;
        p.m *= axis.size;
      }
      --p.axis_count;
    }
  }

  Product p;

 private:
  bool parse_packed(const PackedWeights& packed) {
    p.packed = &packed;
    p.kernel = &packed.kernel;
    p.b_type = packed.type;
    p.n = packed.columns;
    return packed.depth.length == p.depth.length;
  }

  bool parse_array(py::handle kernel, py::handle b) {
    b_ = view_array(b).value_or(Array{});
    if (b_.ndim == 0) return false;
    has_columns_ = b_.ndim > 1;
    p.kernel = &kernel_at(kernel);
    p.b_type = b_.type;
    p.n = has_columns_ ? b_.shape[b_.ndim - 1] : 1;
    p.b = b_.matrix(true, has_columns_);
    return b_.shape[b_.ndim - (has_columns_ ? 2 : 1)] == p.depth.length;
  }

  bool parse_batch() {
    p.axes = axes_;
    p.axis_count = std::max({a_.ndim - 2, b_.ndim - 2, 0});
    for (int i = 0; i < p.axis_count; ++i) {
      BatchAxis& axis = axes_[i] = {1, 0, 0, 0};
      const auto broadcast = [&](const Array& array, Index& stride) {
        const int own = i - p.axis_count + array.ndim - 2;
        if (own < 0 || array.shape[own] == 1) return true;
        if (axis.size != 1 && axis.size != array.shape[own]) return false;
        axis.size = array.shape[own];
        stride = array.strides[own];
        return true;
      };
      if (!broadcast(a_, axis.a_stride) || !broadcast(b_, axis.b_stride)) return false;
    }
    return true;
  }

  Array a_{}, b_{};
  bool has_rows_ = true, has_columns_ = true;
  BatchAxis axes_[kMaxAxes];
};

py::object topk(py::handle kernel, py::handle a, py::handle b, py::handle plans, Index k) {
  Call call;
  if (!call.parse(kernel, a, b, plans) || k < 0 || k > call.p.n) return py::none();
  Product& p = call.p;
  const py::object scores = new_array(p.plan->result, call.result_shape(k)),
                   columns = new_array(Type::kInt64, call.result_shape(k));
  Byte *score_data = view_checked(scores).data, *column_data = view_checked(columns).data;
  call.merge_batch_into_rows();
  if (k > 0) {
    run_released(estimate_cycles(p), [&](const Team& team) {
      const auto top = TopK::make(p.plan->result, p.batch_size() * p.m, k, team.threads);
      p.top = top.get();
      run(p, team);
      top->finish(score_data, reinterpret_cast<std::int64_t*>(column_data));
    });
  }
  return py::make_tuple(scores, columns);
}

py::dict explain(py::handle kernel, py::handle a, py::handle b, py::handle plans) {
  using py::literals::operator""_a;
  Call call;
  if (!call.parse(kernel, a, b, plans)) throw py::value_error("the operands do not match");
  Product& p = call.p;
  call.merge_batch_into_rows();
  p.m = std::max<Index>(p.m, 1);
  p.n = std::max<Index>(p.n, 1);
  const Blocking blocking = choose_blocking(p, current_team().threads);
  const Engine& engine = p.engine();
  return py::dict("path"_a = static_cast<int>(blocking.path),
                  "tile"_a = py::make_tuple(engine.tile_rows, engine.panel_columns),
                  "blocking"_a = py::make_tuple(blocking.task_rows,
                                                std::min(blocking.block_depth, p.depth.length),
                                                blocking.task_columns),
                  "threads"_a = blocking.threads, "packs_b"_a = blocking.packs_b,
                  "wide"_a = p.is_wide(), "has_trick"_a = engine.is_safe != nullptr);
}

py::capsule pack(py::handle kernel, py::handle b) {
  const Array array = view_checked(b);
  const Kernel& chosen = kernel_at(kernel);
  std::unique_ptr<PackedWeights> packed;
  run_released(static_cast<double>(array.shape[0]) * static_cast<double>(array.shape[1]),
               [&](const Team& team) {
                 packed = std::make_unique<PackedWeights>(
                     chosen, array.type, array.matrix(true, true), Slice{0, 1, 0, array.shape[0]},
                     array.shape[1], false, team);
               });
  return to_capsule(std::move(packed));
}

py::object unpack(py::handle capsule) {
  const auto& packed = from_capsule<PackedWeights>(capsule);
  py::object result = new_array(packed.type, {2, {packed.depth.length, packed.columns}});
  packed.unpack(view_checked(result).matrix(true, true));
  return result;
}

}  // namespace

py::object matmul(py::handle kernel, py::handle a, py::handle b, py::handle plans, py::handle out) {
  Call call;
  py::object result = call.parse(kernel, a, b, plans) ? call.attach_result(out) : py::object();
  if (!result) return py::none();
  call.merge_batch_into_rows();
  run_released(estimate_cycles(call.p), [&](const Team& team) { run(call.p, team); });
  return result;
}

void bind_products(py::module_& module) {
  module.def("matmul", matmul);
  module.def("topk", topk);
  module.def("explain", explain);
  module.def("pack", pack);
  module.def("unpack", unpack);
  module.def("unsafe_panels",
             [](py::handle packed) { return from_capsule<PackedWeights>(packed).unsafe_panels(); });
}

}  // namespace fastgemm
