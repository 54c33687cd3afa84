// The contract between the operations and the kernels. A kernel is everything that has been
// compiled for one instruction set, described as constant data and function pointers.
//
// Kernels are stateless: they never allocate, throw or start threads. Strides are in bytes, and
// nothing needs to be aligned. A "sum" is an int32 that wraps, or a float32. To "flip" a byte is to
// XOR it with 0x80, which converts between uint8 and int8; the caller moves the zero point with it.
#pragma once

#include "kernels/api/depthwise.h"
#include "kernels/api/elementwise.h"
#include "kernels/api/gemm.h"
#include "kernels/api/gemv.h"
#include "kernels/api/grouped.h"

namespace fastgemm {

// The products of one kind of operands.
struct Engine {
  bool integer_sums;  // 8-bit operands, which may have zero points; otherwise float32 ones
  GemmKernel gemm;
  GemvKernel gemv;
  DepthwiseKernel depthwise;
};

struct Kernel {
  const char* name;
  const char* features;  // that the CPU must have, with spaces between them
  int vector_bytes;
  const Engine *int8, *uint8, *f32;  // by the type of the weights
  const Elementwise* elementwise;
  const GroupedKernel* grouped;

  FASTGEMM_INLINE const Engine& engine(Type weights) const {
    return weights == Type::kInt8 ? *int8 : weights == Type::kUint8 ? *uint8 : *f32;
  }
};

// Every kernel in this binary, best first, whether or not this CPU can run it. It ends with null.
extern const Kernel* const kKernels[];

// What a flip adds to values of `type` to give them the wanted sign, or 0 if they need no flip.
constexpr int shift_to(bool want_unsigned, Type type) {
  if (type == (want_unsigned ? Type::kInt8 : Type::kUint8)) return want_unsigned ? 128 : -128;
  return 0;
}
constexpr Byte flip_of(int shift) { return shift != 0 ? 0x80 : 0; }

}  // namespace fastgemm
