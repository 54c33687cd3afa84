#include "bindings/bindings.h"

namespace fastgemm {
namespace {

// Two vectors, of multipliers and of shifts.
py::tuple quantize_multipliers(const std::vector<double>& reals) {
  const Shape shape{1, {static_cast<Index>(reals.size())}};
  const py::object multipliers = new_array(Type::kInt32, shape),
                   shifts = new_array(Type::kInt32, shape);
  auto *multiplier = data_of<std::int32_t>(multipliers), *shift = data_of<std::int32_t>(shifts);
  for (const double real : reals) std::tie(*multiplier++, *shift++) = quantize_multiplier(real);
  return py::make_tuple(multipliers, shifts);
}

// As in TFLite, the scales are float32 and their quotient is a double.
py::tuple multipliers_for(float a_scale, py::handle b_scale, float out_scale) {
  std::vector<double> reals = values_of<double>(b_scale);
  for (double& real : reals) real = double{a_scale} * static_cast<float>(real) / out_scale;
  return quantize_multipliers(reals);
}

py::capsule make_plan(py::handle spec) {
  auto plan = std::make_unique<Plan>();
  const auto integers = [&](const char* name) { return values_of<std::int32_t>(spec.attr(name)); };
  const auto number = [&](const char* name) { return spec.attr(name).cast<std::int64_t>(); };
  plan->scaling = static_cast<Scaling>(number("scaling"));
  plan->result = static_cast<Type>(number("result"));
  plan->rows = number("rows");
  plan->columns = number("columns");
  plan->narrow_depth = number("narrow_depth");
  plan->a_zero_point = PerIndex<std::int32_t>(integers("a_zero_point"));
  plan->b_zero_point = PerIndex<std::int32_t>(integers("b_zero_point"));
  plan->bias = PerIndex<std::int32_t>(integers("bias"));
  plan->set_fixed_point(integers("multiplier"), integers("shift"));
  plan->zero_point = static_cast<std::int32_t>(number("zero_point"));
  plan->needs.clamp = number("clamps") != 0;
  const auto set_reals = [&](auto& real, auto zero) {
    using T = decltype(zero);
    real = {PerIndex<T>(values_of<T>(spec.attr("row_scale"))),
            PerIndex<T>(values_of<T>(spec.attr("scale"))),
            PerIndex<T>(values_of<T>(spec.attr("offset"))), spec.attr("low").cast<T>(),
            spec.attr("high").cast<T>()};
  };
  if (plan->result == Type::kFloat64)
    set_reals(plan->doubles, 0.0);
  else
    set_reals(plan->singles, 0.0F);
  if (plan->result != Type::kFloat32 && plan->result != Type::kFloat64) {
    plan->low = number("low");
    plan->high = number("high");
  }
  plan->find_shortcuts();
  return to_capsule(std::move(plan));
}

}  // namespace

const Plan* find_plan(py::handle plans, Type a, Type b) {
  if (a > Type::kFloat32 || b > Type::kFloat32) return nullptr;
  PyObject* plan = PyTuple_GET_ITEM(plans.ptr(), 3 * static_cast<int>(a) + static_cast<int>(b));
  return plan == Py_None ? nullptr : &from_capsule<Plan>(plan);
}

void bind_plans(py::module_& module) {
  module.def("quantize_multipliers",
             [](py::handle reals) { return quantize_multipliers(values_of<double>(reals)); });
  module.def("multipliers_for", multipliers_for);
  module.def("make_plan", make_plan);
}

}  // namespace fastgemm
