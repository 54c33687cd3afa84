// What the files of the Python module share.
//
// Hot calls take handles and check them natively. On anything unusual they decline, by returning
// None, and Python then converts the arguments or explains what is wrong with them.
#pragma once

#include "bindings/arrays.h"
#include "ops/operation.h"
#include "output/plan.h"
#include "runtime/tuning.h"
#include "weights/weights.h"

namespace fastgemm {

void bind_plans(py::module_& module);
void bind_products(py::module_& module);
void bind_weights(py::module_& module);
void bind_convolution(py::module_& module);
void bind_elementwise(py::module_& module);
void bind_threads(py::module_& module);
void bind_shortcuts(py::module_& module);

// A capsule is several times quicker to open than a bound class. Its name is that of its C++ type,
// so one of another type or from another library is never taken for it.
template <class T>
py::capsule to_capsule(std::unique_ptr<T> object) {
  return py::capsule(object.release(), typeid(T).name(),
                     [](void* pointer) { delete static_cast<T*>(pointer); });
}

template <class T>
T& from_capsule(py::handle capsule) {
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), typeid(T).name());
  if (pointer == nullptr) throw py::error_already_set();
  return *static_cast<T*>(pointer);
}

inline const Kernel& kernel_at(py::handle index) { return *kKernels[PyLong_AsLong(index.ptr())]; }

// b is an array or a capsule of Weights. With `only_uint8`, so must a and the result be.
py::object matmul(py::handle kernel, py::handle a, py::handle b, py::handle plans, py::handle out,
                  bool only_uint8 = false);
py::object linear(py::handle weights, py::handle x, py::handle plans, py::handle out);
py::object convolve(py::handle filters, py::handle images, py::handle plans, py::handle out);

// The threads for a call from this thread. They may poll for Ctrl-C, which needs the GIL released.
Team current_team();

// pybind11's guard aborts the process if a daemon thread returns while Python is exiting.
class GilReleased {
 public:
  GilReleased();
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased();
};

// Calls action(team), without the GIL unless the work is too short for a second thread.
template <class Action>
void run_released(double cycles, Action action) {
  if (cycles < 2 * kCyclesPerThread) return action(Team{});
  const Team team = current_team();
  const GilReleased released;
  action(team);
}

inline void run_released(Operation& operation) {
  run_released(operation.cycles(), [&](const Team& team) { operation.run(team); });
}

}  // namespace fastgemm
