// Adds the bias to sums that it might carry past int32, and finds the columns where it does.
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

template <class Sum, bool Saturates>
bool add_bias_to(const BiasJob& shared) {
  const BiasJob job = shared;
  __builtin_memset(job.overflows, 0, job.columns * 4);
  const auto run = [&](auto bias) FASTGEMM_INLINED {
    std::int32_t any = 0;
    for (Index row = 0; row < job.rows; ++row) {
      const auto* sums = reinterpret_cast<const Sum*>(job.sums.at(row, 0));
      std::int32_t* totals = job.totals + row * job.columns;
      _Pragma("omp simd reduction(| : any)") for (Index j = 0; j < job.columns; ++j) {
        const auto x = static_cast<std::int32_t>(sums[j]), total = x + bias(j);
        const std::int32_t wrapped = ((total ^ x) & (total ^ bias(j))) >> 31;
        totals[j] = Saturates && wrapped != 0 ? (x >> 31) ^ INT32_MAX : total;
        const auto lost = static_cast<std::int32_t>((std::int64_t{sums[j]} ^ x) >> 32) |
                          (Saturates ? 0 : wrapped);
        if (!Saturates || sizeof(Sum) > 4) job.overflows[j] |= lost;
        any |= lost;
      }
    }
    return any == 0;
  };
  if (job.bias.step == 0) return run([bias = *job.bias.data](Index) { return bias; });
  return run([&](Index j) { return job.bias.data[j]; });
}

inline bool add_bias(const BiasJob& job) {
  if (job.type == Type::kInt32)
    return (job.saturates ? add_bias_to<std::int32_t, true>
                          : add_bias_to<std::int32_t, false>)(job);
  return (job.saturates ? add_bias_to<std::int64_t, true> : add_bias_to<std::int64_t, false>)(job);
}

}  // namespace
}  // namespace fastgemm
