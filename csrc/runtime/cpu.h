// Finds out which instructions this CPU can run.
#pragma once

#include <string>
#include <vector>

namespace fastgemm {

// The features that kernels care about and that both the CPU and the OS support, under Linux's
// names. Needs neither sysfs nor procfs.
std::vector<std::string> cpu_features();

}  // namespace fastgemm
