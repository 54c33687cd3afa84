#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "driver/blocking.h"
#include "runtime/cpu.h"

PYBIND11_MODULE(_fastgemm, module, pybind11::mod_gil_not_used()) {
  using namespace fastgemm;
  std::vector<std::string> names;
  for (const Kernel* const* kernel = kKernels; *kernel != nullptr; ++kernel)
    names.emplace_back((*kernel)->name);
  module.attr("kernel_names") = names;
  module.def("cpu_features", cpu_features);
  module.def("set_l2_bytes", set_l2_bytes);
  bind_plans(module);
  bind_products(module);
  bind_convolution(module);
  bind_elementwise(module);
  bind_threads(module);
  bind_shortcuts(module);
}
