// The contract of everything that multiplies no matrices: quantizing, copying and output stages.
#pragma once

#include "base/views.h"
#include "kernels/api/gemm.h"

namespace fastgemm {

// To quantize, out = clamp(round(x / scale) + zero_point, low, high) as 8-bit integers.
// To dequantize, out = (x - zero_point) * scale as float32.
struct QuantizeJob {
  const Byte* x;
  Index count;
  const float* scales;
  const std::int32_t* zero_points;
  bool varies;  // one of each for every element, read in whole vectors; otherwise one for all
  Byte* out;
};

// The ranges of some rows or channels, and the uint8 quantization that covers each. Every array is
// read and written in whole vectors.
struct Ranges {
  std::int32_t *highest, *lowest;  // the bits of the largest positive and negative float32 values
  float* scale;                    // NaN for a range that is not finite
  float* reciprocal;
  std::int32_t* zero_point;
};

enum class ScaleRule : std::uint8_t {
  kAsymmetric,
  kFinite,  // the same, but at the end of float32's range so that every code dequantizes finitely
  kSymmetric,  // finite as well, with a zero point of 128
};

// totals[rows][columns] = sums + bias, for aligned sums of int32 or int64.
struct BiasJob {
  Matrix sums;
  Type type;
  Index rows, columns;
  Strip<std::int32_t> bias;
  bool saturates;  // the bias stops at the limits of int32, which is then no overflow
  std::int32_t* totals;
  std::int32_t* overflows;  // for each column, not 0 if one of its totals is no int32
};

// Row tables are read in whole vectors and bundles. To measure is to widen the ranges.
struct Elementwise {
  Stage (*choose_stage)(const StageKind&);  // for results of up to 32 bits
  bool (*add_bias)(const BiasJob&);         // returns whether every total fits
  // Returns the bits of the largest magnitude in x, which show whether it held NaN or infinity.
  std::int32_t (*quantize)(const QuantizeJob&, int low, int high);
  void (*dequantize)(const QuantizeJob&, Type source);
  void (*measure_rows)(RowTable, Index rows, Ranges);
  void (*measure_columns)(const Byte* x, Index stride, Index rows, Index columns, Ranges);
  void (*choose_scales)(Index count, Ranges, ScaleRule);
  // Prefetches what lies `ahead` of each row.
  void (*quantize_rows)(RowTable, Index rows, Ranges, bool to_unsigned, Matrix out, Index ahead);
  // Of int32 or float32 values, ignoring NaN. It reads whole vectors and writes whole bundles.
  void (*row_maxima)(Type, Matrix values, Index rows, Index columns, void* maxima);
  // Sets bit j % 32 of marks[j / 32] unless values[j] < *floor. It reads and writes whole vectors.
  void (*mark_not_below)(Type, const void* values, Index count, const void* floor,
                         std::uint32_t* marks);
  // Copies between any two layouts.
  void (*copy)(Index element_bytes, Index rows, Index columns, Matrix source, Matrix target);
  // Writes each element of 1 or 4 bytes `times` times, and up to a vector more.
  void (*repeat)(Index element_bytes, const void* source, Index count, Index times, void* target);
  // From dense 16-bit floats to dense float32.
  void (*widen)(Number, const Byte* source, Index count, Byte* target);
};

}  // namespace fastgemm
