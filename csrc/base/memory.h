// Aligned buffers, and the scratch memory of each thread.
#pragma once

#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "base/sizes.h"

namespace fastgemm {

struct Free {
  void operator()(Byte* memory) const { std::free(memory); }
};
using Buffer = std::unique_ptr<Byte, Free>;

// Aligned for any vector. Throws std::bad_alloc.
Buffer allocate(Index bytes);

// A thread's working memory: a stack, so that each block reuses the cache lines of the last.
class Scratch {
 public:
  static Scratch& of_this_thread();

  // Gives back, when it ends, everything taken during its life.
  class Scope {
   public:
    explicit Scope(Scratch& scratch)
        : scratch_(scratch), used_(scratch.used_), extras_(scratch.extras_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      scratch_.used_ = used_;
      while (scratch_.extras_.size() > extras_) scratch_.extras_.pop_back();
    }

   private:
    Scratch& scratch_;
    Index used_;
    std::size_t extras_;
  };

  // The memory is aligned, and has room for a whole vector past its end.
  template <class T = Byte>
  T* take(Index count) {
    const Index bytes = align_up(count * Index{sizeof(T)}, kMaxVectorBytes) + kMaxVectorBytes;
    if (used_ + bytes > kStackBytes)
      return reinterpret_cast<T*>(extras_.emplace_back(allocate(bytes)).get());
    used_ += bytes;
    return reinterpret_cast<T*>(stack_.get() + used_ - bytes);
  }

  template <class T = Byte>
  T* take_zeros(Index count) {
    return static_cast<T*>(std::memset(static_cast<void*>(take<T>(count)), 0,
                                       align_up(count * Index{sizeof(T)}, kMaxVectorBytes)));
  }

 private:
#if defined(__SANITIZE_ADDRESS__)
  static constexpr Index kStackBytes = 0;  // one allocation each, so that overruns are seen
#else
  static constexpr Index kStackBytes = Index{4} << 20;
#endif
  Buffer stack_ = allocate(kStackBytes);
  Index used_ = 0;
  std::vector<Buffer> extras_;
};

}  // namespace fastgemm
