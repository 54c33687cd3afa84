// What fastgemm asks of the operating system. Each os_*.cpp answers for one of them.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <utility>
#include <vector>

namespace fastgemm {

// The name of each feature of the CPU, and whether it is present.
using Features = std::vector<std::pair<const char*, bool>>;
Features arm_features();

// How many CPUs this thread may run on.
int allowed_cpus();

inline int process_id() { return getpid(); }
inline void on_fork_in_child(void (*action)()) { pthread_atfork(nullptr, nullptr, action); }

}  // namespace fastgemm
