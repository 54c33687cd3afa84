// One pass over the weights, which remembers the last minimum that it kept for each output.
#include "weights/safety.h"

#include <cstring>

namespace fastgemm {

std::vector<std::int64_t> find_crowded_minimums(const Byte* weights, Index rows, Index columns,
                                                bool depth_is_rows, Byte minimum) {
  constexpr Index kSafeDistance = 16;
  std::vector<std::int64_t> offsets;
  const Index size = rows * columns;
  std::vector<Index> last_kept(size == 0 ? 0 : depth_is_rows ? columns : rows, -kSafeDistance);
  // Minimums are rare, and every C library's memchr is vector code.
  for (Index at = 0, row = 0; at < size; ++at) {
    const void* found = std::memchr(weights + at, minimum, size - at);
    if (found == nullptr) break;
    at = static_cast<const Byte*>(found) - weights;
    if (at >= (row + 1) * columns) row = at / columns;
    const Index column = at - row * columns, depth = depth_is_rows ? row : column;
    Index& last = last_kept[depth_is_rows ? column : row];
    if (depth - last < kSafeDistance)
      offsets.push_back(at);
    else
      last = depth;
  }
  return offsets;
}

}  // namespace fastgemm
