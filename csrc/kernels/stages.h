// Output stages. After a Step, a Writer clamps, narrows and stores up to four vectors.
#pragma once

#include "kernels/steps.h"

namespace fastgemm {
namespace {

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
