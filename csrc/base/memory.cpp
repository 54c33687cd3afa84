// Gets memory from the C library, in huge pages where that helps.
#include "base/memory.h"

#include <sys/mman.h>

namespace fastgemm {

Buffer allocate(Index bytes) {
  constexpr Index kHugePage = Index{2} << 20;
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kMaxVectorBytes, std::max<Index>(bytes, 1)) != 0) {
    throw std::bad_alloc();
  }
#if defined(MADV_HUGEPAGE)
  // Contiguous memory fills every set of L2 evenly; scattered small pages do not.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return Buffer(static_cast<Byte*>(memory));
}

Scratch& Scratch::of_this_thread() {
  thread_local Scratch scratch;
  return scratch;
}

}  // namespace fastgemm
