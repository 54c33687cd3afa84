// The vector types, and the operations that need no intrinsics. An instruction set's header defines
// kTraits and then includes this, and all the shared kernel code comes after that header.
//
// Kernel code has internal linkage and uses no std:: templates, so that code built for one
// instruction set never stands in for another's. Kernels copy their job into a local, which their
// stores cannot alias, and so its fields stay in registers.
#pragma once

#include "base/sizes.h"
#include "kernels/api/kernel.h"

#define FASTGEMM_UNROLL _Pragma("GCC unroll 16")
#define FASTGEMM_VECTORIZE _Pragma("omp simd")
#define FASTGEMM_INLINED __attribute__((always_inline))  // for lambdas
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name the loop variables
#define FASTGEMM_EACH_SUM(r, v)               \
  FASTGEMM_UNROLL                             \
  for (int r = 0; r < R; ++r) FASTGEMM_UNROLL \
  for (int v = 0; v < V; ++v)
// NOLINTEND(bugprone-macro-parentheses)

namespace fastgemm {
namespace {

constexpr int kVectorBytes = kTraits.vector_bytes, kRegisters = kTraits.vector_registers;
static_assert(kVectorBytes <= kMaxVectorBytes);
constexpr int kLanes = kVectorBytes / 4;
// x86 shuffles work within blocks of 16 bytes, so the shared code does too.
constexpr int kBlockBytes = 16;

using Bytes = std::uint8_t __attribute__((vector_size(kVectorBytes)));
using SignedBytes = std::int8_t __attribute__((vector_size(kVectorBytes)));
using Shorts = std::int16_t __attribute__((vector_size(kVectorBytes)));
using Ints = std::int32_t __attribute__((vector_size(kVectorBytes)));
using Unsigneds = std::uint32_t __attribute__((vector_size(kVectorBytes)));
using Floats = float __attribute__((vector_size(kVectorBytes)));

// Hands a constant to a generic lambda.
template <auto Value>
struct Constant {
  static constexpr auto kValue = Value;
};

// Calls action(Constant<i>{}) for each i below Count.
template <int Count, class Action>
FASTGEMM_INLINE void for_each_constant(Action action) {
  if constexpr (Count > 0) {
    for_each_constant<Count - 1>(action);
    action(Constant<Count - 1>{});
  }
}

template <class T, class U>
constexpr bool kSame = false;
template <class T>
constexpr bool kSame<T, T> = true;

struct Zipped {
  Bytes low, high;
};

// Unlike memcpy, these keep the value's type, so that it stays in vector registers.
template <class T>
struct __attribute__((packed, may_alias)) Unaligned {
  T value;
};

template <class T = Bytes>
FASTGEMM_INLINE T load(const void* source) {
  return static_cast<const Unaligned<T>*>(source)->value;
}

template <class T>
FASTGEMM_INLINE void store(void* target, T value) {
  static_cast<Unaligned<T>*>(target)->value = value;
}

template <int Count, class Vector>
FASTGEMM_INLINE void store_each(void* target, const Vector* v) {
  FASTGEMM_UNROLL
  for (int i = 0; i < Count; ++i) store(static_cast<Byte*>(target) + i * kVectorBytes, v[i]);
}

// Hides a pointer's value. Otherwise GCC computes every address that follows from it before the
// loop, and spills them.
template <class T>
FASTGEMM_INLINE T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// For a loop that is about to read the next Count bytes of one long run.
template <int Count>
FASTGEMM_INLINE void prefetch_run(const Byte* next) {
  constexpr int kAhead = 2048;
  if constexpr (kTraits.prefetches) {
    FASTGEMM_UNROLL
    for (int at = 0; at < Count; at += 64) __builtin_prefetch(next + kAhead + at);
  }
}

// Subtracting zero keeps the sign of -0.0, so it folds to a plain broadcast.
template <class Vector, class T>
FASTGEMM_INLINE Vector splat(T value) {
  return value - Vector{};
}

FASTGEMM_INLINE Floats to_floats(Ints x) {
#if defined(__clang__) || __GNUC__ >= 9
  return __builtin_convertvector(x, Floats);
#else
  Floats y;
  for (int i = 0; i < kLanes; ++i) y[i] = static_cast<float>(x[i]);
  return y;
#endif
}

// Both return x if it is NaN.
template <class T>
FASTGEMM_INLINE constexpr T at_most(T x, T limit) {
  return limit < x ? limit : x;
}

template <class T>
FASTGEMM_INLINE constexpr T at_least(T x, T limit) {
  return limit > x ? limit : x;
}

// Shifts each byte right, or left if Count is negative. Unless the instruction set has shifts of
// bytes, the bits that come in are the neighbours'.
template <int Count>
FASTGEMM_INLINE Bytes shift_bytes(Bytes x) {
  const auto shifted = [](auto y) FASTGEMM_INLINED {
    return Count < 0 ? y << (-Count & 7) : y >> (Count & 7);
  };
  return kTraits.shifts_bytes ? shifted(x) : Bytes(shifted(Unsigneds(x)));
}

// A mask with ones in the first `count` bytes.
FASTGEMM_INLINE Bytes first_bytes_mask(Index count) {
  Bytes position{};
  for (int i = 0; i < kVectorBytes; ++i) position[i] = static_cast<Byte>(i);
  return Bytes(position < splat<Bytes>(static_cast<Byte>(count)));
}

}  // namespace
}  // namespace fastgemm
