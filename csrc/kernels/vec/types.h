// Vector types of FASTGEMM_VECTOR_BYTES bytes, and the operations that need no intrinsics.
//
// Everything under kernels/ has internal linkage and avoids std:: templates, so that code built
// for one instruction set never stands in for another's.
#pragma once

#include "kernel.h"

#define FASTGEMM_INLINE inline __attribute__((always_inline))
#define FASTGEMM_UNROLL _Pragma("GCC unroll 16")

namespace fastgemm {
namespace {

constexpr int kVectorBytes = FASTGEMM_VECTOR_BYTES;
constexpr int kLanes = kVectorBytes / 4;
// x86 shuffles work within blocks of 16 bytes, so the shared code does too.
constexpr int kBlockBytes = 16;

using Bytes = std::uint8_t __attribute__((vector_size(kVectorBytes)));
using SignedBytes = std::int8_t __attribute__((vector_size(kVectorBytes)));
using Shorts = std::int16_t __attribute__((vector_size(kVectorBytes)));
using Ints = std::int32_t __attribute__((vector_size(kVectorBytes)));
using Unsigneds = std::uint32_t __attribute__((vector_size(kVectorBytes)));
using Floats = float __attribute__((vector_size(kVectorBytes)));

// The Arm model prices a loop that crosses a page as two, so without this its figures would move
// by a tenth with every change of layout.
#if defined(__aarch64__)
constexpr int kHotAlignment = 4096;
#else
constexpr int kHotAlignment = 64;
#endif

// Hands a constant to a generic lambda.
template <bool Value>
struct Flag {
  static constexpr bool kValue = Value;
};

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

// Stops the compiler from working out early, and then spilling, addresses that follow from this
// one.
template <class T>
FASTGEMM_INLINE T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// Subtracting zero keeps the sign of -0.0, so it folds to a plain broadcast.
template <class Vector, class T>
FASTGEMM_INLINE Vector splat(T value) {
  return value - Vector{};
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

// Ones in the first `count` bytes.
FASTGEMM_INLINE Bytes first_bytes_mask(Index count) {
  Bytes position{};
  for (int i = 0; i < kVectorBytes; ++i) position[i] = static_cast<Byte>(i);
  return Bytes(position < splat<Bytes>(static_cast<Byte>(count)));
}

}  // namespace
}  // namespace fastgemm
