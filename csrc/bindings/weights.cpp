// Making and reading back each format of packed weights.
#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "ops/quantize/groups.h"
#include "weights/grouped.h"
#include "weights/half.h"
#include "weights/panels.h"

namespace fastgemm {
namespace {

// Calls make(team) on enough threads for this many elements.
template <class Make>
std::unique_ptr<Weights> make_weights(Index elements, Make make) {
  std::unique_ptr<Weights> weights;
  run_released(static_cast<double>(elements), [&](const Team& team) { weights = make(team); });
  return weights;
}

// The weights, and whether they are summed in the order of their depth.
py::tuple pack(py::handle kernel, py::handle b, bool in_order) {
  const Array array = view_checked(b);
  const Kernel& chosen = kernel_at(kernel);
  auto weights = make_weights(array.shape.product(0, 2), [&](const Team& team) {
    return Weights::pack(chosen, array.type, array.matrix(), array.shape[0], array.shape[1],
                         in_order, team);
  });
  in_order = weights->as_panels() != nullptr;
  return py::make_tuple(to_capsule(std::move(weights)), in_order);
}

// 16-bit floats cross this boundary as int16.
py::capsule pack_halves(py::handle kernel, py::handle b, Number number) {
  const Array array = view_checked(b);
  const Kernel& chosen = kernel_at(kernel);
  return to_capsule(make_weights(array.shape.product(0, 2), [&](const Team& team) {
    return std::make_unique<HalfWeights>(chosen, number, array.matrix(), array.shape[0],
                                         array.shape[1], team);
  }));
}

py::object unpack(py::handle capsule) {
  const auto& weights = from_capsule<Weights>(capsule);
  py::object result = new_array(weights.as_halves() != nullptr ? Type::kInt16 : weights.type,
                                {2, {weights.depth.length, weights.columns}});
  const Matrix target = view_checked(result).matrix();
  run_released(static_cast<double>(weights.depth.length * weights.columns),
               [&](const Team& team) { weights.unpack(target, team); });
  return result;
}

// `groups` is a Groups that Python has checked, and `fields` has a tuple or None for each Field.
py::capsule pack_groups(py::handle kernel, py::handle groups, const py::list& fields) {
  const auto integer = [](py::handle from, const char* name) {
    return from.attr(name).cast<int>();
  };
  const py::object values = groups.attr("coding"), layout = groups.attr("layout");
  Coding coding{integer(values, "bits"),
                integer(values, "value_bits"),
                {},
                integer(values, "zero"),
                integer(groups, "step")};
  const auto table = values.attr("table").cast<std::vector<int>>();
  std::copy(table.begin(), table.end(), coding.table);
  const Array rows = view_checked(groups.attr("codes"));
  CodeSource codes{rows.matrix(), integer(layout, "inputs"), integer(layout, "size"), {}};
  for (const py::handle plane : layout.attr("planes"))
    codes.planes.push_back(
        {integer(plane, "offset"), integer(plane, "bits"), integer(plane, "run")});
  FieldSource sources[kFields] = {};
  for (int f = 0; f < kFields; ++f) {
    if (fields[f].is_none()) continue;
    const auto [array, number, group] = fields[f].cast<std::tuple<py::object, Number, Index>>();
    sources[f] = {view_checked(array).matrix(), number, group};
  }
  const Kernel& chosen = kernel_at(kernel);
  const auto depth = groups.attr("inputs").cast<Index>();
  return to_capsule(make_weights(rows.shape[0] * depth, [&](const Team& team) {
    return std::make_unique<GroupedWeights>(chosen, coding, codes, sources, depth, rows.shape[0],
                                            team);
  }));
}

// Fills row i of `codes` and of each of `fields` that is not None from column columns[i].
void unpack_groups(py::handle capsule, py::handle columns, py::handle codes,
                   const py::list& fields) {
  const auto& weights = dynamic_cast<const GroupedWeights&>(from_capsule<Weights>(capsule));
  const std::vector<Index> chosen = values_of<Index>(columns);
  const auto count = static_cast<Index>(chosen.size());
  const Matrix code_rows = view_checked(codes).matrix();
  Matrix field_rows[kFields];
  for (int f = 0; f < kFields; ++f) {
    if (!fields[f].is_none()) field_rows[f] = view_checked(fields[f]).matrix();
  }
  run_released(static_cast<double>(count * weights.depth.length), [&](const Team& team) {
    for_each_task(team, count, [&](Index i, Worker& worker) {
      Byte* targets[kFields];
      for (int f = 0; f < kFields; ++f) targets[f] = field_rows[f].at(i, 0);
      weights.unpack_column(chosen[i], code_rows.at(i, 0), targets);
      worker.did(16 * weights.depth.length);
    });
  });
}

bool quantize_in_groups(py::handle weights, Index group, int bits, py::handle codes,
                        py::handle scales) {
  const Array source = view_checked(weights);
  const Matrix code_rows = view_checked(codes).matrix(), scale_rows = view_checked(scales).matrix();
  bool finite = true;
  run_released(4 * static_cast<double>(source.shape.product(0, 2)), [&](const Team& team) {
    finite = quantize_groups(source.matrix(), source.shape[0], source.shape[1], group, bits,
                             code_rows, scale_rows, team);
  });
  return finite;
}

// From a dense array to a new one of float32.
py::object widen_array(py::handle kernel, py::handle x, Number number) {
  const Array source = view_checked(x);
  const Elementwise& elementwise = *kernel_at(kernel).elementwise;
  py::object result = new_array(Type::kFloat32, source.shape);
  Byte* target = data_of(result);
  const Index count = source.shape.product(0, source.shape.ndim);
  run_released(static_cast<double>(count) / 4, [&](const Team& team) {
    for_each_block(team, 1, 1, count, 1 << 16, [&](Range, Range some, Worker& worker) {
      elementwise.widen(number, source.data + some.begin * size_of(number), some.size(),
                        target + some.begin * 4);
      worker.did(16 * some.size());
    });
  });
  return result;
}

}  // namespace

void bind_weights(py::module_& module) {
  // Python looks these up by the name of a dtype.
  py::enum_<Number>(module, "Number")
      .value("int8", Number::kInt8)
      .value("float16", Number::kFloat16)
      .value("bfloat16", Number::kBfloat16)
      .value("float32", Number::kFloat32);
  module.def("pack", pack);
  module.def("pack_halves", pack_halves);
  module.def("unpack", unpack);
  module.def("pack_groups", pack_groups);
  module.def("unpack_groups", unpack_groups);
  module.def("quantize_groups", quantize_in_groups);
  module.def("widen", widen_array);
  module.def("weights_bytes",
             [](py::handle weights) { return from_capsule<Weights>(weights).bytes(); });
  module.def("unsafe_panels", [](py::handle weights) {
    const PanelWeights* panels = from_capsule<Weights>(weights).as_panels();
    return panels != nullptr ? panels->unsafe_panels() : 0;
  });
}

}  // namespace fastgemm
