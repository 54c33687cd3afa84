// Shares tasks among threads, and carries errors and interruptions back to the caller.
#pragma once

#include <exception>

#include "base/memory.h"

namespace fastgemm {

// The signature of GOMP_parallel, which every OpenMP runtime on Unix exports.
using OpenMpParallel = void (*)(void (*work)(void*), void* context, unsigned threads,
                                unsigned flags);

struct Team {
  int threads = 1;
  OpenMpParallel openmp = nullptr;  // the host program's threads, to use in place of ours
  // Called now and then on the caller's thread. It returns an exception to stop the work.
  std::exception_ptr (*poll)() = nullptr;

  // The same team, with only as many threads as are worth waking for this many cycles of work.
  Team sized_for(double cycles) const;
};

// How many of `wanted` threads the pool should run for a call from this thread.
int usable_threads(int wanted);

class TaskList;

// What a task knows of the thread that runs it.
class Worker {
 public:
  Worker(TaskList& tasks, int index)
      : index(index), scratch(Scratch::of_this_thread()), tasks_(tasks) {}

  // Reports finished work in multiply-adds or bytes. Throws if the call is being stopped.
  void did(Index work) {
    unchecked_ += work;
    if (unchecked_ > Index{1} << 24) check();
  }

  const int index;
  Scratch& scratch;

 private:
  void check();

  TaskList& tasks_;
  Index unchecked_ = 0;
};

using TaskFunction = void (*)(const void* context, Index task, Worker& worker);
void run_tasks(const Team& team, Index count, TaskFunction function, const void* context);

// Calls task(i, worker) once for each i below count, inside a scratch scope. Each thread starts
// on the same share at every call, which keeps its weights in its own cache, and then takes what
// slower threads have left.
template <class Task>
void for_each_task(const Team& team, Index count, const Task& task) {
  const auto call = [](const void* context, Index i, Worker& worker) {
    (*static_cast<const Task*>(context))(i, worker);
  };
  run_tasks(team, count, call, &task);
}

// The same for a grid of rows by columns: calls task(rows, columns, worker) once for each block.
template <class Task>
void for_each_block(const Team& team, Index rows, Index height, Index columns, Index width,
                    const Task& task) {
  if (rows == 0 || columns == 0) return;
  const Index across = ceil_div(columns, width);
  for_each_task(team, ceil_div(rows, height) * across, [&](Index i, Worker& worker) {
    const Index row = i / across * height, column = i % across * width;
    task(Range{row, std::min(row + height, rows)}, Range{column, std::min(column + width, columns)},
         worker);
  });
}

}  // namespace fastgemm
