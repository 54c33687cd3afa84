// The second half of an output stage. A Writer clamps, narrows and stores up to four vectors.
#pragma once

#include "kernels/output/requantizers.h"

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

// Narrows four int32 vectors to bytes with saturation. The bytes are left in the pack instructions'
// lane order.
template <bool Unsigned, Pending ToDo = Pending::kNothing>
FASTGEMM_INLINE auto to_bytes(const Ints (&v)[4], Shorts zero_point = Shorts{}) {
#if defined(FASTGEMM_HAS_ROUNDING_NARROW)
  if constexpr (ToDo == Pending::kHalving) {
    const auto twice = [&](int i) {
      return add_without_wrapping(upper_halves(v[i], v[i + 1]), zero_point + zero_point);
    };
    return narrow_halving<Unsigned>(twice(0), twice(2));
  }
#endif
  const auto half = [&](int i) {
    const Shorts x = ToDo == Pending::kRounding ? round_small(Floats(v[i]), Floats(v[i + 1]))
                                                : narrow(v[i], v[i + 1]);
    return ToDo == Pending::kNothing ? x : add_without_wrapping(x, zero_point);
  };
  if constexpr (Unsigned)
    return narrow_unsigned(half(0), half(2));
  else
    return narrow_signed(half(0), half(2));
}

template <class T, bool Clamp, Pending ToDo>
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
    const Bytes ordered = order_after_narrow(Bytes(x), 4);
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
    const Bytes halves[] = {order_after_narrow(Bytes(narrow(shifted(0), shifted(1))), 2),
                            order_after_narrow(Bytes(narrow(shifted(2), shifted(3))), 2)};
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
    return at_least(at_most(x, splat<Floats>(job.f32_high)), splat<Floats>(job.f32_low));
  }

  template <int V>
  static FASTGEMM_INLINE void write(const StageJob& job, Byte* out, Vector (&v)[4], Index count) {
    FASTGEMM_UNROLL
    for (int i = 0; Clamp && i < V; ++i) v[i] = clamp(job, v[i]);
    store_vectors<V>(out, v, count * 4);
  }
};

}  // namespace
}  // namespace fastgemm
