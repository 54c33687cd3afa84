// Output stages. A Step scales one vector of sums with its columns' parameters in registers;
// a Writer clamps, narrows and stores up to four such vectors.
#pragma once

#include "kernels/vec/types.h"

namespace fastgemm {
namespace {

template <class Vector, class T>
FASTGEMM_INLINE Vector load_strip(const Strip<T>& strip, Index column) {
  return load<Vector>(strip.data + column * strip.step);
}

// What a Step with integer results leaves for the Writer to do. Rounding comes with the zero point.
enum class Left : std::uint8_t { kNothing, kZeroPoint, kRoundingHalves, kRoundingFloats };

template <class Vector>
struct Unscaled {
  void set(const StageJob& /*job*/, Index /*column*/) {}
  Vector operator()(Ints sums, float /*row_scale*/) const { return Vector(sums); }
};

struct Dequantize {
  Floats scale, offset;

  void set(const StageJob& job, Index column) {
    scale = load_strip<Floats>(job.scale, column);
    offset = load_strip<Floats>(job.offset, column);
  }
  Floats operator()(Ints sums, float row_scale) const {
    return __builtin_convertvector(sums, Floats) * (row_scale * scale) + offset;
  }
};

struct FloatRounding {
  static constexpr Left kLeft = Left::kNothing;
  Dequantize real;
  Ints zero_point;

  void set(const StageJob& job, Index column) {
    real.set(job, column);
    zero_point = splat<Ints>(job.zero_point);
  }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    const Floats x = __builtin_convertvector(sums, Floats);
    return round_to_int((x + real.offset) * real.scale, zero_point);
  }
};

// The same for 8-bit results with no offset, if nothing can pass kRoundSmallLimit.
struct SmallFloatRounding {
  static constexpr Left kLeft = Left::kRoundingFloats;
  Floats scale;

  void set(const StageJob& job, Index column) { scale = load_strip<Floats>(job.scale, column); }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    return Ints(__builtin_convertvector(sums, Floats) * scale);
  }
};

// Flooring the product and then rounding once gives the same bits as rounding the whole product,
// provided that the rounding shift is at least 1.
template <bool ShiftLeft>
struct SingleRounding {
  static constexpr Left kLeft = Left::kZeroPoint;
  Ints multiplier, left;
  RoundingShift round;

  void set(const StageJob& job, Index column) {
    multiplier = load_strip<Ints>(job.multiplier, column);
    const Ints shift = load_strip<Ints>(job.shift, column) + (kHighProductShift - 31);
    const Ints right = at_least(-shift, splat<Ints>(1));
    round = RoundingShift::by(right);
    left = shift + right;
  }
  Ints operator()(Ints x, float /*row_scale*/) const {
    return round(high_product(ShiftLeft ? shift_left_saturating(x, left) : x, multiplier));
  }
};

// The same in fewer steps, for 8-bit results and the multipliers that suits() accepts.
#if defined(FASTGEMM_HAS_ROUNDING_NARROW)
// Shifting the sum first puts twice the result in the upper half of each lane, and narrowing
// rounds.
struct UsualSingleRounding {
  static constexpr Left kLeft = Left::kRoundingHalves;
  static constexpr int kLeastShift = -17;
  Ints multiplier, left;

  static bool suits(StageNeeds needs) { return needs.least_shift >= kLeastShift; }
  void set(const StageJob& job, Index column) {
    multiplier = load_strip<Ints>(job.multiplier, column);
    left = load_strip<Ints>(job.shift, column) - kLeastShift;
  }
  Ints operator()(Ints x, float /*row_scale*/) const {
    return high_product(shift_left_saturating(x, left), multiplier);
  }
};
#elif defined(FASTGEMM_HAS_ROUNDING_DOWN)
// Exact, though in float32. The multiplier is split into a multiple of g = 2**(shift - 6) and a
// rest of 24 bits. Where the result does not saturate, x is within 2**24 and the inner sum within
// 8, so float32 holds every multiple of g near that, and rounding down passes none of them.
struct UsualSingleRounding {
  static constexpr Left kLeft = Left::kZeroPoint;
  Floats coarse, fine;

  static bool suits(StageNeeds needs) { return needs.least_shift >= -15 && !needs.shift_left; }
  void set(const StageJob& job, Index column) {
    const auto multiplier = load_strip<Ints>(job.multiplier, column);
    const auto unit = Floats((load_strip<Ints>(job.shift, column) + (127 - 31)) << 23);
    const Ints rest = multiplier << 7 >> 7;
    coarse = __builtin_convertvector(Unsigneds(multiplier - rest), Floats) * unit;
    fine = __builtin_convertvector(rest, Floats) * unit;
  }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    const Floats x = __builtin_convertvector(sums, Floats);
    return floor_to_int(
        multiply_add_down(multiply_add_down(splat<Floats>(0.5F), x, fine), x, coarse));
  }
};

// For StageNeeds::scale_suffices.
struct ScaledSingleRounding {
  static constexpr Left kLeft = Left::kNothing;
  Floats scale, half;

  void set(const StageJob& job, Index column) {
    scale = load_strip<Floats>(job.scale, column);
    half = splat<Floats>(static_cast<float>(job.zero_point) + 0.5F);
  }
  Ints operator()(Ints sums, float /*row_scale*/) const {
    return floor_to_int(multiply_add_down(half, __builtin_convertvector(sums, Floats), scale));
  }
};
#else
struct UsualSingleRounding : SingleRounding<false> {
  static bool suits(StageNeeds needs) { return !needs.shift_left; }
};
#endif

template <bool ShiftLeft>
struct DoubleRounding {
  static constexpr Left kLeft = Left::kZeroPoint;
  Ints multiplier, left, right, fraction;

  void set(const StageJob& job, Index column) {
    multiplier = load_strip<Ints>(job.multiplier, column);
    const Ints shift = load_strip<Ints>(job.shift, column);
    left = at_least(shift, Ints{});
    right = left - shift;
    fraction = (splat<Ints>(1) << right) - 1;
  }
  Ints operator()(Ints x, float /*row_scale*/) const {
    const Ints high =
        rounded_high_product(ShiftLeft ? shift_left_saturating(x, left) : x, multiplier);
    // A true comparison is -1. Negative ties stay on the floor, which is away from zero.
    return (high >> right) - ((high & fraction) + (high >> 31) > (fraction >> 1));
  }
};

// Stores `bytes` bytes from V vectors, all but the last whole.
template <int V, class Vector>
FASTGEMM_INLINE void store_vectors(Byte* out, const Vector* v, Index bytes) {
  FASTGEMM_UNROLL
  for (int i = 0; i < V - 1; ++i) store(out + i * kVectorBytes, v[i]);
  const Index rest = bytes - (V - 1) * kVectorBytes;
  if (rest == kVectorBytes)
    store(out + (V - 1) * kVectorBytes, v[V - 1]);
  else
    store_first(out + (V - 1) * kVectorBytes, Bytes(v[V - 1]), rest);
}

// Saturates four vectors to one of bytes, still dealt.
template <bool Unsigned, Left ToDo = Left::kNothing>
FASTGEMM_INLINE auto to_bytes(const Ints (&v)[4], Shorts zero_point = Shorts{}) {
#if defined(FASTGEMM_HAS_ROUNDING_NARROW)
  if constexpr (ToDo == Left::kRoundingHalves) {
    const auto twice = [&](int i) {
      return add_without_wrapping(upper_halves(v[i], v[i + 1]), zero_point + zero_point);
    };
    return narrow_halving<Unsigned>(twice(0), twice(2));
  }
#endif
  const auto half = [&](int i) {
    const Shorts x = ToDo == Left::kRoundingFloats ? round_small(Floats(v[i]), Floats(v[i + 1]))
                                                   : narrow(v[i], v[i + 1]);
    return ToDo == Left::kNothing ? x : add_without_wrapping(x, zero_point);
  };
  if constexpr (Unsigned)
    return narrow_unsigned(half(0), half(2));
  else
    return narrow_signed(half(0), half(2));
}

template <class T, bool Clamp, Left ToDo>
struct ByteWriter {
  using Value = Ints;
  static constexpr int kBytes = 1;

  template <int V>
  static FASTGEMM_INLINE void write(const StageJob& job, Byte* out, const Ints (&v)[4],
                                    Index count) {
    auto x =
        to_bytes<T(-1) == 255, ToDo>(v, splat<Shorts>(static_cast<std::int16_t>(job.zero_point)));
    using Vector = decltype(x);
    if constexpr (Clamp)
      x = at_least(at_most(x, splat<Vector>(T(job.high))), splat<Vector>(T(job.low)));
    const Bytes ordered = gather_dealt<4>(Bytes(x));
    store_vectors<1>(out, &ordered, count);
  }
};

template <bool AddZeroPoint>
struct ShortWriter {
  using Value = Ints;
  static constexpr int kBytes = 2;

  template <int V>
  static FASTGEMM_INLINE void write(const StageJob& job, Byte* out, const Ints (&v)[4],
                                    Index count) {
    const int zero_point = AddZeroPoint ? job.zero_point : 0;
    const auto low = splat<Ints>(job.low - zero_point), high = splat<Ints>(job.high - zero_point);
    const auto shifted = [&](int i) { return at_least(at_most(v[i], high), low) + zero_point; };
    const Bytes halves[] = {gather_dealt<2>(Bytes(narrow(shifted(0), shifted(1)))),
                            gather_dealt<2>(Bytes(narrow(shifted(2), shifted(3))))};
    store_vectors<(V + 1) / 2>(out, halves, count * 2);
  }
};

template <class Vector, bool Clamp>
struct WordWriter {
  using Value = Vector;
  static constexpr int kBytes = 4;

  static Ints clamp(const StageJob& job, Ints x) {
    return at_least(at_most(x, splat<Ints>(job.high)), splat<Ints>(job.low));
  }
  static Floats clamp(const StageJob& job, Floats x) {
    return at_least(at_most(x, splat<Floats>(job.real_high)), splat<Floats>(job.real_low));
  }

  template <int V>
  static FASTGEMM_INLINE void write(const StageJob& job, Byte* out, Vector (&v)[4], Index count) {
    FASTGEMM_UNROLL
    for (int i = 0; Clamp && i < V; ++i) v[i] = clamp(job, v[i]);
    store_vectors<V>(out, v, count * 4);
  }
};

template <class Writer, int V, class Step>
FASTGEMM_INLINE void finish_row(const StageJob& job, const Step* steps, const Ints* sums, Index row,
                                Byte* out, Index count) {
  const float row_scale = job.row_scale.data[row * job.row_scale.step];
  typename Writer::Value v[4];
  FASTGEMM_UNROLL
  for (int i = 0; i < V; ++i) v[i] = steps[i](sums[i], row_scale);
  FASTGEMM_UNROLL
  for (int i = V; i < 4; ++i) v[i] = v[i % 2 % V];
  Writer::template write<V>(job, out, v, count);
}

// All rows of `count` columns, which fill V vectors. Parameters repeat every wrap + 1 columns.
template <class Step, class Writer, int V>
FASTGEMM_INLINE void run_stage_columns(const StageJob& job, Index column, Index count,
                                       Index wrap = -1) {
  if constexpr (V > 1) {
    if (count <= (V - 1) * kLanes)
      return run_stage_columns<Step, Writer, V - 1>(job, column, count);
  }
  Step steps[V];
  FASTGEMM_UNROLL
  for (int i = 0; i < V; ++i) steps[i].set(job, column + (i * kLanes & wrap));
  const Byte* sums = job.sums + column * 4;
  Byte* out = job.out + column * Writer::kBytes;
  for (Index row = 0; row < job.rows; ++row, sums += job.sums_stride, out += job.out_stride) {
    Ints v[V];
    FASTGEMM_UNROLL
    for (int i = 0; i < V; ++i) v[i] = load<Ints>(sums + i * kVectorBytes);
    finish_row<Writer, V>(job, steps, v, row, out, count);
  }
}

// Takes `count` sums that lie end to end as rows of four vectors, and moves the job past those.
template <class Step, class Writer>
FASTGEMM_INLINE void run_stage_joined(StageJob& job, Index count, Index wrap) {
  constexpr Index kColumns = 4 * kLanes;
  StageJob joined = job;
  joined.rows = count / kColumns;
  joined.sums_stride = kColumns * 4;
  joined.out_stride = kColumns * Writer::kBytes;
  run_stage_columns<Step, Writer, 4>(joined, 0, kColumns, wrap);
  job.sums += joined.rows * joined.sums_stride;
  job.out += joined.rows * joined.out_stride;
}

template <class Step, class Writer>
void run_stage(const StageJob& shared) {
  StageJob job = shared;  // a local that the stores cannot alias
  constexpr Index kColumns = 4 * kLanes;
  // Rows of one or two vectors that lie end to end go four vectors at a time.
  if (Writer::kBytes < 4 && (job.columns == kLanes || job.columns == 2 * kLanes) &&
      job.sums_stride == job.columns * 4 && job.out_stride == job.columns * Writer::kBytes) {
    run_stage_joined<Step, Writer>(job, job.rows * job.columns, job.columns - 1);
    job.rows &= job.columns == kLanes ? 3 : 1;
    if (job.rows == 0) return;
  } else if (job.rows == 1 && (job.multiplier.step | job.scale.step | job.offset.step) == 0) {
    job.row_scale.step = 0;
    run_stage_joined<Step, Writer>(job, job.columns, -1);
    job.columns &= kColumns - 1;
  }
  Index column = 0;
  for (; column + kColumns <= job.columns; column += kColumns)
    run_stage_columns<Step, Writer, 4>(job, column, kColumns);
  if (column < job.columns) run_stage_columns<Step, Writer, 4>(job, column, job.columns - column);
}

}  // namespace
}  // namespace fastgemm
