// What the files of the Python module share.
//
// Hot calls take handles and check them natively. On anything unusual they decline, by returning
// None, and Python then converts the arguments or explains what is wrong with them.
#pragma once

#include "bindings/arrays.h"
#include "driver/blocking.h"
#include "runtime/team.h"

namespace fastgemm {

void bind_plans(py::module_& module);
void bind_products(py::module_& module);
void bind_convolution(py::module_& module);
void bind_elementwise(py::module_& module);
void bind_threads(py::module_& module);
void bind_shortcuts(py::module_& module);

// Packed weights need no kernel.
py::object matmul(py::handle kernel, py::handle a, py::handle b, py::handle plans, py::handle out);
py::object convolve(py::handle capsule, py::handle images, py::handle plans, py::handle out);

// A capsule is several times quicker to open than a bound class.
template <class T>
py::capsule to_capsule(std::unique_ptr<T> object) {
  return py::capsule(object.release(), [](void* pointer) { delete static_cast<T*>(pointer); });
}

template <class T>
const T& from_capsule(py::handle capsule) {
  const void* pointer = PyCapsule_GetPointer(capsule.ptr(), nullptr);
  if (pointer == nullptr) throw py::error_already_set();
  return *static_cast<const T*>(pointer);
}

inline const Kernel& kernel_at(py::handle index) { return *kKernels[PyLong_AsLong(index.ptr())]; }

// From a tuple with a plan or None for each pairing of operand types; null if there is none yet.
const Plan* find_plan(py::handle plans, Type a, Type b);

// The threads for a call from this thread. They poll for Ctrl-C, which needs the GIL released.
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

}  // namespace fastgemm
