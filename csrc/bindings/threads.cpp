#include <unistd.h>

#include <atomic>

#include "bindings/bindings.h"

namespace fastgemm {
namespace {

constexpr int kMaxThreads = 1024;
std::atomic<int> thread_count{1};
thread_local Team borrowed_team;
thread_local PyThreadState* released_state = nullptr;

// An exiting Python ends a daemon thread here by unwinding it. Park it instead, as 3.14 does.
__attribute__((noinline)) void take_gil() {
  struct Parking {
    bool unwinding = true;
    ~Parking() {
      while (unwinding) pause();
    }
  } parking;
  PyEval_RestoreThread(released_state);
  parking.unwinding = false;
}

void poll_signals() {
  take_gil();
  std::optional<py::error_already_set> error;
  if (PyErr_CheckSignals() != 0) error.emplace();
  released_state = PyEval_SaveThread();
  if (error) throw std::move(*error);
}

}  // namespace

GilReleased::GilReleased() { released_state = PyEval_SaveThread(); }
GilReleased::~GilReleased() { take_gil(); }

Team current_team() {
  Team team = borrowed_team.openmp != nullptr ? borrowed_team : Team{thread_count};
  team.poll = poll_signals;
  return team;
}

}  // namespace fastgemm

// threadpoolctl finds the library by these symbols, and calls them.
extern "C" __attribute__((visibility("default"))) int fastgemm_get_num_threads() {
  return fastgemm::thread_count;
}

extern "C" __attribute__((visibility("default"))) void fastgemm_set_num_threads(int count) {
  fastgemm::thread_count = std::clamp(count, 1, fastgemm::kMaxThreads);
}

void fastgemm::bind_threads(py::module_& module) {
  module.attr("max_threads") = kMaxThreads;
  module.def("get_num_threads", fastgemm_get_num_threads);
  module.def("set_num_threads", fastgemm_set_num_threads);
  module.def("borrow_threads", [](std::uintptr_t gomp_parallel, int count) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes hands over an address
    borrowed_team = {count, reinterpret_cast<OpenMpParallel>(gomp_parallel)};
  });
}
