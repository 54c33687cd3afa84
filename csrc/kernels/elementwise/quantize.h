// Converts between float32 and integers: whole arrays, and the rows of a dynamically quantized
// layer.
#pragma once

#include "kernels/elementwise/ranges.h"
#include "kernels/output/writers.h"

namespace fastgemm {
namespace {

template <bool Varies>
std::int32_t quantize_with(const QuantizeJob& shared, int least, int greatest) {
  const QuantizeJob job = shared;
  // Signed results are worked as unsigned ones and flipped.
  const int lift = least < 0 ? 128 : 0;
  const auto low = splat<Bytes>(Byte(least + lift)), high = splat<Bytes>(Byte(greatest + lift));
  const auto flips = splat<Bytes>(Byte(lift));
  const auto scale = splat<Floats>(*job.scales);
  const auto zero_point = splat<Ints>(*job.zero_points);
  Ints largest{};
  const auto step = [&](Index at, Index count) FASTGEMM_INLINED {
    Ints v[4] = {};
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i * kLanes >= count) break;
      const Index first = at + i * kLanes, left = count - i * kLanes;
      if (i * kVectorBytes % 64 == 0) __builtin_prefetch(job.x + first * 4 + 4096);
      const auto x = Floats(left >= kLanes ? load(job.x + first * 4)
                                           : load_first(job.x + first * 4, left * 4));
      largest = at_least(largest, Ints(x) & kMagnitudeBits);
      v[i] = round_to_int(x / (Varies ? load<Floats>(job.scales + first) : scale),
                          (Varies ? load<Ints>(job.zero_points + first) : zero_point) + lift);
    }
    const Bytes q = order_after_narrow(at_least(at_most(to_bytes<true>(v), high), low) ^ flips, 4);
    store_vectors<1>(job.out + at, &q, count);
  };
  Index at = 0;
  for (; at + kVectorBytes <= job.count; at += kVectorBytes) step(at, kVectorBytes);
  if (at < job.count) step(at, job.count - at);
  return fold_bundle<Ints>({largest, largest, largest, largest}, kLarger)[0];
}

inline std::int32_t quantize(const QuantizeJob& job, int low, int high) {
  return (job.varies ? quantize_with<true> : quantize_with<false>)(job, low, high);
}

// The last vector of bytes in each row takes LastVectors vectors of floats.
template <bool Unsigned, int LastVectors = 4>
void quantize_rows_to(RowTable table, Index rows, Ranges scales, Matrix out, Index ahead) {
  const Index last = (table.length - 1) / kVectorBytes * kVectorBytes;
  if constexpr (LastVectors > 1) {
    if (table.length - last <= (LastVectors - 1) * kLanes) {
      return quantize_rows_to<Unsigned, LastVectors - 1>(table, rows, scales, out, ahead);
    }
  }
  for (Index row = 0; row < rows; ++row) {
    const Byte* x = table.pointers[row];
    const auto reciprocal = splat<Floats>(scales.reciprocal[row]);
    const auto zero_point =
        splat<Shorts>(static_cast<std::int16_t>(scales.zero_point[row] - (Unsigned ? 0 : 128)));
    const auto step = [&](Index at, int vectors) FASTGEMM_INLINED {
      FASTGEMM_UNROLL
      for (int i = 0; i < vectors * kVectorBytes; i += 64)
        __builtin_prefetch(x + ahead + at * 4 + i);
      Ints v[4];
      FASTGEMM_UNROLL
      for (int i = 0; i < 4; ++i)
        v[i] = i < vectors ? Ints(load<Floats>(x + (at + i * kLanes) * 4) * reciprocal)
                           : v[i % 2 % vectors];
      // The values of a finite row are now within a few hundred of 0, so the short rounding will
      // do.
      const auto q = Bytes(to_bytes<Unsigned, Pending::kRounding>(v, zero_point));
      store(out.at(row, 0) + at, order_after_narrow(q, 4));
    };
    for (Index at = 0; at < last; at += kVectorBytes) step(at, 4);
    step(last, LastVectors);
  }
}

inline void quantize_rows(RowTable table, Index rows, Ranges scales, bool to_unsigned, Matrix out,
                          Index ahead) {
  (to_unsigned ? quantize_rows_to<true> : quantize_rows_to<false>)(table, rows, scales, out, ahead);
}

// Difference must hold q - zero_point exactly.
template <class T, class Difference>
void dequantize_from(const QuantizeJob& shared) {
  const QuantizeJob job = shared;
  const auto run = [&](auto scale, auto zero_point) FASTGEMM_INLINED {
    FASTGEMM_VECTORIZE
    for (Index i = 0; i < job.count; ++i) {
      const Difference x = Difference(load<T>(job.x + i * sizeof(T))) - zero_point(i);
      store(job.out + i * 4, static_cast<float>(x) * scale(i));
    }
  };
  if (job.varies)
    return run([&](Index i) { return job.scales[i]; }, [&](Index i) { return job.zero_points[i]; });
  run([scale = *job.scales](Index) { return scale; },
      [zero = *job.zero_points](Index) { return zero; });
}

inline void dequantize(const QuantizeJob& job, Type source) {
  if (source == Type::kUint8) return dequantize_from<std::uint8_t, int>(job);
  if (source == Type::kInt8) return dequantize_from<std::int8_t, int>(job);
  if (source == Type::kInt16) return dequantize_from<std::int16_t, int>(job);
  dequantize_from<std::int32_t, double>(job);
}

}  // namespace
}  // namespace fastgemm
