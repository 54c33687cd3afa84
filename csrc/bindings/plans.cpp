// Turns the PlanSpec that Python has resolved into a Plan.
#include "bindings/bindings.h"

namespace fastgemm {
namespace {

// Two vectors, of multipliers and of shifts.
py::tuple quantize_multipliers(py::handle values) {
  const std::vector<double> reals = values_of<double>(values);
  const Shape shape{1, {static_cast<Index>(reals.size())}};
  const py::object multipliers = new_array(Type::kInt32, shape),
                   shifts = new_array(Type::kInt32, shape);
  auto *multiplier = data_of<std::int32_t>(multipliers), *shift = data_of<std::int32_t>(shifts);
  for (const double real : reals) std::tie(*multiplier++, *shift++) = quantize_multiplier(real);
  return py::make_tuple(multipliers, shifts);
}

template <class T>
FloatParameters<T> float_parameters(py::handle spec) {
  const auto values = [&](const char* name) { return PerIndex(values_of<T>(spec.attr(name))); };
  return {values("row_scale"), values("scale"), values("offset"), spec.attr("low").cast<T>(),
          spec.attr("high").cast<T>()};
}

void add_plan(py::handle plans, py::handle a, py::handle b, py::handle spec) {
  auto plan = std::make_unique<Plan>();
  const auto integers = [&](const char* name) { return values_of<std::int32_t>(spec.attr(name)); };
  const auto number = [&](const char* name) { return spec.attr(name).cast<std::int64_t>(); };
  const Type result = plan->stage.result = type_checked(spec.attr("result"));
  plan->stage.scaling = spec.attr("scaling").cast<Scaling>();
  plan->stage.clamps = number("clamps") != 0;
  plan->integer_sums = type_of(b) != Type::kFloat32;
  plan->int32_depth = number("int32_depth");
  plan->a_zero_point = PerIndex(integers("a_zero_point"));
  plan->b_zero_point = PerIndex(integers("b_zero_point"));
  plan->bias = PerIndex(integers("bias"));
  plan->zero_point = static_cast<std::int32_t>(number("zero_point"));
  if (result == Type::kFloat64)
    plan->f64 = float_parameters<double>(spec);
  else
    plan->f32 = float_parameters<float>(spec);
  if (result != Type::kFloat32 && result != Type::kFloat64) {
    plan->low = number("low");
    plan->high = number("high");
  }
  plan->complete(integers("multiplier"), integers("shift"));
  from_capsule<Plans>(plans).add(type_checked(a), type_checked(b), std::move(plan));
}

}  // namespace

void bind_plans(py::module_& module) {
  // Python looks the last three up by the name of the rounding.
  py::enum_<Scaling>(module, "Scaling")
      .value("none", Scaling::kNone)
      .value("dequantize", Scaling::kDequantize)
      .value("single", Scaling::kSingle)
      .value("double", Scaling::kDouble)
      .value("float", Scaling::kFloat);
  module.def("quantize_multipliers", quantize_multipliers);
  module.def("new_plans", [] { return to_capsule(std::make_unique<Plans>()); });
  module.def("has_plan", [](py::handle plans, py::handle a, py::handle b) {
    return from_capsule<Plans>(plans).find(type_checked(a), type_checked(b)) != nullptr;
  });
  module.def("add_plan", add_plan);
}

}  // namespace fastgemm
