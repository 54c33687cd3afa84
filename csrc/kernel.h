// The contract between the driver and the kernels.
//
// Kernels are stateless: they never allocate, throw or start threads. This header holds plain
// structs only, because an inline function compiled with a kernel's wide instruction set could
// become the copy that the linker keeps for everyone.
//
// Strides are in bytes unless a field says otherwise. Nothing needs to be aligned. A "sum" is an
// int32 that wraps, or a float32. To "flip" a byte is to XOR it with 0x80, which moves it between
// uint8 and int8; the driver moves the zero point with it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fastgemm {

using Index = std::ptrdiff_t;
using Byte = unsigned char;

// No kernel has a wider vector, nor a panel or an output stage of more columns.
constexpr Index kMaxVectorBytes = 64;
constexpr Index kMaxPanelColumns = 64;

// Row tables hold a multiple of this many rows, the last real one repeated.
constexpr Index kRowBundle = 4;

enum class Type : std::uint8_t { kUint8, kInt8, kFloat32, kInt16, kInt32, kInt64, kFloat64 };

// Rows of the left operand, wherever they lie. A row is `segments` pieces of `length` elements:
// one piece for a matrix, one for each row or tap of the filter in a convolution.
struct RowTable {
  const Byte* const* pointers;  // [segment * pitch + row]
  Index pitch;
  Index segments;
  Index length;
};

// The right operand as tiles read it. A panel is [depth / group][panel_columns][group], with
// 8-bit or float32 elements and zeros for padding.
struct Panels {
  const Byte* data;
  Index panel_stride;
  Index group_stride;
  const bool* safe;  // per panel, from Engine::is_safe; read only by kernels that have one
  Index ahead;       // from a panel to what is worth prefetching meanwhile, or 0 if b is in cache
};

// What the sum at (i, j) starts from:
// columns[j] + rows[i] + the first `products` of row_factors[p][i] * column_factors[p][j].
// Column arrays are read in whole vectors. Float32 sums use `columns` alone.
struct Start {
  const void* columns;       // null for zeros, and then the rest is ignored
  const std::int32_t* rows;  // null for zeros
  int products;
  const std::int32_t* row_factors[2];
  const std::int32_t* column_factors[2];
  // In place of `rows`, if the engine has spare_lane: b is one panel, and its last vector ends in a
  // spare column, which starts from 0. Each row's sum there is subtracted from its others.
  bool from_spare_lane;
};

// sums = start + a @ b, added to what `sums` holds if `accumulate`.
// a.length is a multiple of depth_step, and `a` came from pack_rows if the engine needs that.
struct MultiplyJob {
  RowTable a;
  Panels b;
  Index rows;
  Index columns;
  Start start;
  Byte* sums;
  Index sums_stride;
  bool accumulate;
  bool flip;                 // the rows; ignored unless the engine has tile_flips
  bool far_results = false;  // what the tiles write is probably not in L2
};

// Writes whole panels, their depth padded to depth_step, but may skip empty vectors of float32.
struct PackWeightsJob {
  const Byte* source;
  Index stride;  // between rows of a row-major source, between columns of a column-major one
  Index depth;
  Index columns;
  Byte flip;
  Byte* panels;
  Index panel_stride;
  std::int32_t* sums;  // of each column of whole panels, to add to if that is cheap; or null
};

// Joins each row's segments, each padded to depth_step, in the layout that the tile reads.
// Reads and writes whole vectors and whole bundles of rows.
struct PackRowsJob {
  RowTable source;
  Index rows;
  Byte flip;
  Byte* packed;  // null for sums alone
  Index packed_stride;
  std::int32_t* sums;  // gain `factor` times each row's flipped bytes, unless null
  std::int32_t factor;
};

// Whether bytes are flipped as they are read, and what they are after that.
struct Reading {
  bool flip;
  bool is_unsigned;
};

// A few vectors against a matrix that is read once, where it lies. Each vector lies between two
// runs of kMaxVectorBytes zeros. Their sign is the opposite of the matrix's if the engine's rows
// and columns differ in sign, and the same if not.
struct FewVectors {
  const Byte* data;
  Index stride;
  Index count;
  const std::int32_t* starts;  // added to each vector's sums; zeros for float32
  // Unless this is 0, the last vector is all ones and has no sums of its own: it serves to add this
  // to every element of the others. Dots then take only one other.
  std::int32_t addend;
};
constexpr Index kMaxDotVectors = 5;

constexpr Index kSignStep = 16, kMaxStripBytes = 96 << 10;

enum class Home : std::uint8_t { kL2, kL3, kMemory };

// sums[few][column] = few @ b for a row-major b. Rows of `sums` have room for
// kMaxPanelColumns more columns.
struct SweepJob {
  FewVectors few;
  const Byte* b;
  Index b_stride;
  Index depth;
  Index loose_rows;  // this many, from the first, may be read four vectors past their ends
  Index columns;
  Home home;
  Reading reading;
  Byte* sums;
  Index sums_stride;
  bool accumulate;
  Byte* work;  // aligned, and twice kMaxStripBytes long
  // If the engine sweeps_by_sign, a single vector may hold magnitudes. Unless null, this is where
  // each one's row starts in b, with kMaxVectorBytes more to read. The first `negative`, a multiple
  // of kSignStep, are subtracted, and if there are any, so is the vector's start.
  const Index* row_offsets;
  Index negative;
};

// sums[few][row] += the dot product of each of `few` with each row of `many`.
// Rows of `sums` have room for a vector more, which is left undefined.
struct DotsJob {
  FewVectors few;
  const Byte* many;
  Index stride;
  Index length;
  Index rows;
  Index loose_rows;  // this many, from the first, may be read in whole vectors
  Reading reading;
  Byte* sums;
  Index sums_stride;
};

// One run of output pixels of a depthwise convolution. Each of `lines` is [width][channels][group]:
// depthwise_group rows of the image, interleaved. With a group of 1 they are the image's own rows.
struct DepthwiseJob {
  const Byte* const* lines;
  Index line_count;
  Index width;
  Index channels;
  Index pitch;    // between pixels of a line; only the 3x3 and the grouped loops take any
  Index first_x;  // of the first pixel's first tap; positions outside the line hold `fill`
  Index stride;
  Index dilation;
  Index taps;  // along the line
  Byte fill;
  Byte flip;            // still to do to lines that are not interleaved
  const Byte* weights;  // [line][tap][channel][group], read in fours of vectors and never -128
  const void* start;    // per channel, read in whole vectors
  Index pixels;
  Byte* sums;
  Index sums_stride;
  Index next_line;        // from the sums of one line of the output to the next
  Home home = Home::kL2;  // of the image and the sums together, for depthwise_3x3
};

// Turns a DepthwiseJob into one for small groups. Its lines are the image's own rows, not yet
// flipped, with kMaxVectorBytes more to read, and its weights are vectors:
// [outputs][line][word][tap].
struct Groups {
  Index words;           // of 32 bits, in one group's inputs
  const Index* offsets;  // into a pixel, of the vector that holds all inputs of a vector of outputs
  const std::int32_t* lanes;  // of that vector, where each output's inputs start; in whole vectors
  // Unless fresh_lines is 0, the next line of the output is worth prefetching: that many of its
  // last lines of input, which lie `ahead` of the job's, and its sums if the job has a next_line.
  Index fresh_lines, ahead;
};

// How sums become results; docs/arithmetic.md has the formulas.
enum class Scaling : std::uint8_t { kNone, kDequantize, kSingle, kDouble, kFloat };

// One value per column or row, or with step 0 one value repeated kMaxPanelColumns times.
template <class T>
struct Strip {
  const T* data;
  Index step;
};

// Reads sums and column parameters in whole vectors; writes only the results.
struct StageJob {
  const Byte* sums;
  Index sums_stride;
  Index rows;
  Index columns;
  Byte* out;
  Index out_stride;
  Strip<std::int32_t> multiplier;  // for kSingle, 0 or at least 2**30
  Strip<std::int32_t> shift;       // -31 to 18
  Strip<float> scale;
  Strip<float> offset;  // added before the scale for kFloat, after it for kDequantize
  Strip<float> row_scale;
  std::int32_t zero_point;
  std::int32_t low, high;
  float real_low, real_high;
};
using Stage = void (*)(const StageJob&);

// Steps that a stage may skip.
struct StageNeeds {
  bool shift_left;          // some shift is -1 or more
  std::int8_t least_shift;  // of any multiplier but 0, if that is negative
  // Single rounding gives the same results as floor(x * scale + 0.5) without any other rounding.
  bool scale_suffices;
  bool offset;
  bool clamp;
  float largest;  // bounds a sum times its scale
};

// Multiplies and finishes in one, ignoring the `sums` of both jobs. Takes only whole tiles of
// rows, safe panels, a depth above 0 and a start with `columns`.
using FusedMultiply = void (*)(const MultiplyJob&, const StageJob&);

// The same for a 3x3 filter with no dilation along the line and a stride of 1 or 2. The lines are
// three rows of the image, not yet flipped or interleaved, with kMaxVectorBytes more to read.
using FusedDepthwise = void (*)(const DepthwiseJob&, const StageJob&);

// Products of one element type: 8-bit integers, or float32.
struct Engine {
  int element_bytes;
  int tile_rows;
  int panel_columns;
  int group;              // consecutive depths that one column keeps together in a panel
  int depth_step;         // tiles consume depth in multiples of this
  int block_depth;        // the deepest panel that stays in cache beside its rows
  int macs_per_cycle;     // roughly, to judge when threads pay
  bool unsigned_rows;     // the left operand is uint8 rather than int8
  bool unsigned_columns;  // so is the right operand, in panels
  bool tile_flips;        // tiles flip rows as they read them, if asked to
  bool spare_lane;        // see Start; only with a group of 4
  bool sweeps_by_sign;    // see SweepJob
  int packed_row_bytes;   // per element after pack_rows, or 0 if tiles read rows as they are
  int sweep_rows;         // up to this many rows, a sweep beats packing a large b
  int deep_sweep_rows;    // the same where the depth dwarfs the passes over the sums
  int depthwise_group;

  void (*multiply)(const MultiplyJob&);
  // Null for float32, and returns null for the less common stages.
  FusedMultiply (*choose_fused)(Scaling, Type result, StageNeeds);
  // These return whether they added to the sums.
  bool (*pack_row_major)(const PackWeightsJob&);
  bool (*pack_column_major)(const PackWeightsJob&);
  void (*pack_rows)(const PackRowsJob&);            // null for float32
  bool (*is_safe)(const Byte* panel, Index depth);  // null unless tiles add products in 16 bits
  void (*sweep)(const SweepJob&);
  void (*dots)(const DotsJob&);
  // Returns the sum of the bytes written, and pads them with zeros to a whole vector.
  std::int32_t (*copy_and_sum)(const Byte* source, Index count, Reading, Byte* target);
  void (*depthwise)(const DepthwiseJob&);
  // Null for 8 bits without a dot-product instruction.
  void (*grouped)(const DepthwiseJob&, const Groups&);
  // Only for float32, with no dilation along the line and a stride of 1 or 2. Given `stride` more
  // lines than three, it makes the next line of the output too.
  void (*depthwise_3x3)(const DepthwiseJob&);
  // Null without a dot-product instruction, and returns null for the less common stages.
  FusedDepthwise (*choose_depthwise_3x3)(Scaling, Type result, StageNeeds);
  // line[i][g] = rows[g][i] ^ flip for `count` elements. Writes whole vectors.
  void (*interleave)(const Byte* const* rows, Index count, Byte flip, Byte* line);
  // target[j][i] = source[i][j]
  void (*transpose)(const Byte* source, Index source_stride, Index rows, Index columns,
                    Byte* target, Index target_stride);
};

// The stage for results of 64 bits: clamped integers, or float64 as for kDequantize.
struct WidenJob {
  const Byte* sums;
  Index sums_stride;
  Index rows;
  Index columns;
  Byte* out;
  Index out_stride;
  Type result;
  Strip<double> scale, offset, row_scale;
  std::int64_t low, high;
  double real_low, real_high;
};

// totals[rows][columns] = sums + bias, for aligned sums of int32 or int64.
struct BiasJob {
  const Byte* sums;
  Index sums_stride;
  Type type;
  Index rows;
  Index columns;
  Strip<std::int32_t> bias;
  bool saturates;  // the bias stops at the limits of int32
  std::int32_t* totals;
};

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

// Per-row state of dynamic quantization. Every array is read and written in whole vectors.
struct RowScales {
  std::int32_t* highest;  // float32 bits of the largest positive and negative magnitudes
  std::int32_t* lowest;
  float* scale;  // NaN for a row that is not finite
  float* reciprocal;
  std::int32_t* zero_point;  // as uint8
};

// Everything that works on lanes of 32 bits or more. Row tables are read in whole vectors and
// bundles. To measure is to widen the ranges in RowScales.
struct Elementwise {
  // Null for the results that need widen.
  Stage (*choose_stage)(Scaling, Type result, StageNeeds);
  void (*widen)(const WidenJob&);
  bool (*add_bias)(const BiasJob&);                         // false if a total is no int32
  bool (*quantize)(const QuantizeJob&, int low, int high);  // false if x is not finite
  void (*dequantize)(const QuantizeJob&, Type source);
  void (*measure_rows)(RowTable, Index rows, RowScales);
  void (*measure_columns)(const Byte* x, Index stride, Index rows, Index columns, RowScales);
  void (*choose_scales)(Index rows, RowScales);
  // Prefetches what lies `ahead` of each row.
  void (*quantize_rows)(RowTable, Index rows, RowScales, bool to_unsigned, Byte* out,
                        Index out_stride, Index ahead);
};

struct Kernel {
  const char* name;
  int vector_bytes;
  const Engine* integer;
  const Engine* for_uint8;  // weights; the same, unless it can spare them their flip
  const Engine* real;
  const Elementwise* elementwise;
};

// Every kernel in this binary, whether or not this CPU can run it; ends with null.
extern const Kernel* const kKernels[];

}  // namespace fastgemm
