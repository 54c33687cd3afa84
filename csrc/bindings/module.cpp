// The module fastgemm._fastgemm, whose Python types are in _fastgemm.pyi.
#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "runtime/cpu.h"

PYBIND11_MODULE(_fastgemm, module, pybind11::mod_gil_not_used()) {
  using namespace fastgemm;
  py::list kernels;
  for (const Kernel* const* kernel = kKernels; *kernel != nullptr; ++kernel)
    kernels.append(py::make_tuple((*kernel)->name, (*kernel)->features));
  module.attr("kernels") = kernels;
  module.def("cpu_features", cpu_features);
  py::class_<Tuning>(module, "Tuning")
      .def_readwrite("l1_bytes", &Tuning::l1_bytes)
      .def_readwrite("l2_bytes", &Tuning::l2_bytes)
      .def_readwrite("l3_bytes", &Tuning::l3_bytes)
      .def_readwrite("threads_chosen_by_user", &Tuning::threads_chosen_by_user);
  module.attr("tuning") = &tuning;
  for (const char* name : {"Plans", "Weights", "Convolution"})  // for type annotations
    module.attr(name) = py::handle(reinterpret_cast<PyObject*>(&PyCapsule_Type));
  bind_plans(module);
  bind_products(module);
  bind_weights(module);
  bind_convolution(module);
  bind_elementwise(module);
  bind_threads(module);
  bind_shortcuts(module);
}
