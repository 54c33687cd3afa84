// The thread count, the GIL and Ctrl-C.
#include "bindings/bindings.h"
#include "runtime/os.h"

namespace fastgemm {
namespace {

constexpr int kMaxThreads = 1024;
std::atomic<int> thread_count{1};
thread_local Team borrowed_team{0};
thread_local bool is_main_thread = false;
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

std::exception_ptr poll_signals() {
  take_gil();
  std::exception_ptr error;
  if (PyErr_CheckSignals() != 0) error = std::make_exception_ptr(py::error_already_set());
  released_state = PyEval_SaveThread();
  return error;
}

int mark_main_thread(void* /*unused*/ = nullptr) {
  is_main_thread = true;
  return 0;
}

}  // namespace

GilReleased::GilReleased() { released_state = PyEval_SaveThread(); }
GilReleased::~GilReleased() { take_gil(); }

Team current_team() {
  Team team = borrowed_team;
  if (team.openmp == nullptr)
    team.threads = usable_threads(team.threads != 0 ? team.threads : thread_count.load());
  // Only the main thread handles signals. Any other might be ended as it asks for the GIL, while
  // the workers still use its stack.
  if (is_main_thread) team.poll = poll_signals;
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
  // Python runs pending calls on its main thread, and in a child that is the thread that forked.
  Py_AddPendingCall(mark_main_thread, nullptr);
  on_fork_in_child([] { mark_main_thread(); });
  module.attr("max_threads") = kMaxThreads;
  module.def("get_num_threads", fastgemm_get_num_threads);
  module.def("set_num_threads", fastgemm_set_num_threads);
  module.def("borrow_threads", [](std::uintptr_t gomp_parallel, int count) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes hands over an address
    borrowed_team = {std::min(count, kMaxThreads), reinterpret_cast<OpenMpParallel>(gomp_parallel)};
  });
}
