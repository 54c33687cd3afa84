// The process's worker threads. They start when first needed, spin briefly between calls and then
// sleep. A forked child gets a new pool.
#pragma once

namespace fastgemm {

using Work = void (*)(void* context, int worker);

// The workers that have been started, plus the caller.
int pool_threads();

// Calls work(context, 0) on this thread, and work(context, i) on each of threads - 1 workers that
// wakes before that returns: none, if another call has the pool. While it waits for them it calls
// waiting(context) now and then. They may throw only in a forked child, which has no workers
// to wait for.
void run_on_pool(int threads, Work work, void (*waiting)(void* context), void* context);

}  // namespace fastgemm
