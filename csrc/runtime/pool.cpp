// A call opens a phase, which workers may join until the caller has finished its own work.
#include "runtime/pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>

#include "runtime/os.h"

namespace fastgemm {
namespace {

// Long enough to bridge the Python between two layers of a network.
constexpr std::chrono::microseconds kSpinTime{100};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

template <class Condition>
bool spin_until(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    relax();
  }
  return true;
}

class Pool {
 public:
  int threads() const { return workers_ + 1; }

  void run(int threads, Work work, void (*waiting)(void*), void* context) {
    if (taken_.exchange(true)) return work(context, 0);
    grow(threads - 1);
    work_ = work;
    context_ = context;
    threads_ = threads;
    ++phase_;
    if (sleepers_ > 0) wake(opened_);
    work(context, 0);
    ++phase_;
    const auto all_left = [this] { return inside_ == 0; };
    if (!spin_until(all_left)) {
      caller_sleeps_ = true;
      while (!sleep_briefly(all_left)) waiting(context);
      caller_sleeps_ = false;
    }
    taken_ = false;
  }

 private:
  void grow(int workers) {
    try {
      for (; workers_ < workers; ++workers_) std::thread(&Pool::serve, this, workers_ + 1).detach();
    } catch (const std::exception&) {
      return;  // the threads that did start share the work
    }
  }

  void wake(std::condition_variable& event) {
    {
      const std::lock_guard lock(mutex_);
    }
    event.notify_all();
  }

  template <class Condition>
  bool sleep_briefly(Condition holds) {
    std::unique_lock lock(mutex_);
    return emptied_.wait_for(lock, std::chrono::milliseconds(20), holds);
  }

  void serve(int index) {
    std::uint64_t seen = 0;
    for (bool wanted = true;;) {
      const auto changed = [&] { return phase_ != seen; };
      if (!wanted || !spin_until(changed)) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        opened_.wait(lock, changed);
        --sleepers_;
      }
      seen = phase_;
      if (seen % 2 == 0) continue;
      // Enter first and check second, so that the caller either waits for us or has shut us out.
      ++inside_;
      if (phase_ == seen) {
        wanted = index < threads_;
        if (wanted) work_(context_, index);
      }
      if (--inside_ == 0 && caller_sleeps_) wake(emptied_);
    }
  }

  alignas(64) std::atomic<std::uint64_t> phase_{0};  // odd while a call is open to workers
  Work work_ = nullptr;
  void* context_ = nullptr;
  int threads_ = 0;
  std::atomic<int> inside_{0};
  alignas(64) std::atomic<bool> taken_{false};
  std::atomic<bool> caller_sleeps_{false};
  std::atomic<int> sleepers_{0};
  std::atomic<int> workers_{0};
  std::mutex mutex_;
  std::condition_variable opened_, emptied_;
};

// Never destroyed: workers outlive main(), and after a fork the old pool's locks are unusable.
Pool& the_pool() {
  static Pool* pool = [] {
    on_fork_in_child([] { pool = new Pool; });
    return new Pool;
  }();
  return *pool;
}

}  // namespace

int pool_threads() { return the_pool().threads(); }

void run_on_pool(int threads, Work work, void (*waiting)(void*), void* context) {
  the_pool().run(threads, work, waiting, context);
}

}  // namespace fastgemm
