// Each thread has a counter over its share of the tasks, from which the others may also draw.
#include "runtime/team.h"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <stdexcept>
#include <thread>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "runtime/os.h"
#include "runtime/pool.h"
#include "runtime/tuning.h"

namespace fastgemm {
namespace {

// Rounding and the flushing of denormals are set per thread, and must not make results depend on
// the thread. On x86, <cfenv> would also move the x87 state, which is a tenth of a short call.
#if defined(__x86_64__)
using FloatMode = unsigned;
FloatMode float_mode() { return _mm_getcsr(); }
void set_float_mode(FloatMode mode) { _mm_setcsr(mode); }
#else
using FloatMode = std::fenv_t;
FloatMode float_mode() {
  FloatMode mode;
  std::fegetenv(&mode);
  return mode;
}
void set_float_mode(const FloatMode& mode) { std::fesetenv(&mode); }
#endif

}  // namespace

class TaskList {
 public:
  TaskList(const Team& team, Index count, TaskFunction function, const void* context)
      : team_(team), count_(count), function_(function), context_(context) {}

  void run_alone() {
    Worker worker(*this, 0);
    for (Index task = 0; task < count_; ++task) run(task, worker);
  }

  void run_together(int threads) {
    Scratch& scratch = Scratch::of_this_thread();
    const Scratch::Scope scope(scratch);
    threads_ = threads;
    shares_ = scratch.take<Share>(threads);
    for (int i = 0; i < threads; ++i)
      new (shares_ + i) Share{{count_ * i / threads}, count_ * (i + 1) / threads};
    float_mode_ = float_mode();
    caller_ = std::this_thread::get_id();
    if (team_.openmp != nullptr) {
      // OpenMP runtimes rebuild their team whenever its size changes, so always ask for all of it.
      team_.openmp([](void* self) { static_cast<TaskList*>(self)->join_unnumbered(); }, this, 0, 0);
    } else {
      const auto join = [](void* self, int index) { static_cast<TaskList*>(self)->join(index); };
      const auto waiting = [](void* self) {
        auto* list = static_cast<TaskList*>(self);
        list->guarded([list] { list->check(0); });
      };
      run_on_pool(threads, join, waiting, this);
    }
    if (error_) std::rethrow_exception(error_);
  }

  void check(int worker) {
    if (stopped_) throw Stopped();
    if (worker != 0 || team_.poll == nullptr) return;
    const auto now = std::chrono::steady_clock::now();
    if (next_poll_ != Time{} && now < next_poll_) return;
    // Polling may have to wait for a lock, so short calls never do.
    if (next_poll_ != Time{}) poll();
    next_poll_ = now + std::chrono::milliseconds(100);
  }

 private:
  using Time = std::chrono::steady_clock::time_point;
  struct Stopped : std::exception {};
  struct alignas(64) Share {
    std::atomic<Index> next;
    Index end;
  };

  // Polling runs signal handlers. If one of them forks, the child has lost the other threads, and
  // with them the tasks that they had begun.
  void poll() {
    const int process = process_id();
    const std::exception_ptr error = team_.poll();
    orphaned_ = threads_ > 1 && process_id() != process;
    if (error) std::rethrow_exception(error);
    if (orphaned_) throw std::runtime_error("the process forked during this call; call it again");
  }

  void run(Index task, Worker& worker) const {
    const Scratch::Scope scope(worker.scratch);
    function_(context_, task, worker);
  }

  template <class Action>
  void guarded(Action action) {
    try {
      action();
    } catch (...) {
      if (orphaned_) throw;  // past the pool or OpenMP, which would wait for ever
      if (!stopped_.exchange(true)) error_ = std::current_exception();
    }
  }

  void join(int index) {
    const FloatMode own_mode = float_mode();
    if (index != 0) set_float_mode(float_mode_);
    guarded([&] {
      Worker worker(*this, index);
      for (int i = 0; i < threads_; ++i) {
        Share& share = shares_[(index + i) % threads_];
        for (Index task = share.next++; task < share.end && !stopped_; task = share.next++)
          run(task, worker);
      }
    });
    if (index != 0) set_float_mode(own_mode);
  }

  void join_unnumbered() {
    const int index = std::this_thread::get_id() == caller_ ? 0 : ++joined_;
    if (index < threads_) join(index);
  }

  const Team& team_;
  Index count_;
  TaskFunction function_;
  const void* context_;
  int threads_ = 1;
  Share* shares_ = nullptr;
  FloatMode float_mode_{};
  std::thread::id caller_;
  std::atomic<int> joined_{0};
  std::atomic<bool> stopped_{false}, orphaned_{false};
  std::exception_ptr error_;
  Time next_poll_;
};

Team Team::sized_for(double cycles) const {
  return {static_cast<int>(std::clamp<double>(cycles / kCyclesPerThread, 1, threads)), openmp,
          poll};
}

// New workers inherit the caller's affinity, which OpenMP may have narrowed since the count was
// set.
int usable_threads(int wanted) {
  if (wanted <= pool_threads()) return wanted;
  const int cpus = allowed_cpus();
  if (tuning.threads_chosen_by_user && cpus > 1) return wanted;
  return std::clamp(cpus, pool_threads(), wanted);
}

void Worker::check() {
  unchecked_ = 0;
  tasks_.check(index);
}

void run_tasks(const Team& team, Index count, TaskFunction function, const void* context) {
  TaskList tasks(team, count, function, context);
  const auto threads = static_cast<int>(std::min<Index>(team.threads, count));
  if (threads > 1)
    tasks.run_together(threads);
  else
    tasks.run_alone();
}

}  // namespace fastgemm
