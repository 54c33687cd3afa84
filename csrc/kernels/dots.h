// Dot products of a few vectors with many that are read once, and so not worth packing.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"

namespace fastgemm {
namespace {

template <class Dot, bool Unsigned, bool Flip, int Few, bool Addend = false>
struct FewDots {
  using Sum = typename Dot::Sum;
  // Enough independent sums to hide the latency of each.
  static constexpr int kBundles = Few * 8 <= kRegisters / 2 ? 2 : 1, kRows = kBundles * kRowBundle;
  // The widest kernel waits for one vector's rows, which come fastest in few runs.
  static constexpr int kRuns = kVectorBytes == 64 && Few == 1 ? kRowBundle : kRows;

  static constexpr int kResults = Addend ? Few - 1 : Few;

  // Each vector's start, in one lane.
  struct Starts {
    Ints lanes[kResults];

    explicit Starts(const DotsJob& job) {
      FASTGEMM_UNROLL
      for (int f = 0; f < kResults; ++f) lanes[f] = Ints{job.few.starts[f]};
    }
  };

  // Takes rows `apart` bytes apart, and calls deliver(f, bundle, sums) for each bundle of them.
  // An Edge has only `count` rows, and reads nothing past their ends.
  template <int Bundles, bool Edge, class Deliver>
  static FASTGEMM_INLINE void add_rows(const DotsJob& job, const Starts& starts, const Byte* first,
                                       Index apart, Index count, Deliver deliver) {
    constexpr int kCount = Bundles * kRowBundle;
    // Zeros in `few` cancel whatever lies past the end of a row, unless that is a NaN.
    const Index bytes = job.length * Dot::kElement,
                plain = Dot::kElement == 1 && !Edge ? bytes : bytes & -kVectorBytes;
    Sum sums[Few][Bundles][kRowBundle] = {};
    FASTGEMM_UNROLL
    for (int i = 0; i < (Dot::kElement == 1 ? kResults * kCount : 0); ++i)
      sums[i / kCount][i / kRowBundle % Bundles][i % kRowBundle] = Sum(starts.lanes[i / kCount]);
    const Byte* rows[kCount];
    FASTGEMM_UNROLL
    for (int r = 0; r < kCount; ++r) rows[r] = first + (Edge && r >= count ? 0 : r * apart);
    const auto step = [&](Index at, bool is_short) __attribute__((always_inline)) {
      FASTGEMM_UNROLL
      for (int r = 0; r < kCount; ++r) {
        Bytes many = is_short && Edge ? load_first(rows[r] + at, bytes - at) : load(rows[r] + at);
        if constexpr (Flip) many ^= 0x80;
        if (is_short && !Edge) many &= first_bytes_mask(bytes - at);
        if (Few > 1 && kVectorBytes > 16) keep_in_register(many);
        FASTGEMM_UNROLL
        for (int f = 0; f < Few; ++f) {
          auto& sum = sums[f][r / kRowBundle][r % kRowBundle];
          add_anywhere<Dot, Unsigned>(sum, load(job.few.data + f * job.few.stride + at), many);
        }
      }
    };
    for (Index at = 0; at < plain; at += kVectorBytes) step(at, false);
    if (plain < bytes) step(plain, true);
    FASTGEMM_UNROLL
    for (int i = 0; i < kResults * Bundles; ++i) {
      auto& bundle = sums[i % kResults][i / kResults];
      if constexpr (Addend) {
        FASTGEMM_UNROLL
        for (int r = 0; r < kRowBundle; ++r)
          bundle[r] += sums[kResults][i / kResults][r] * job.few.addend;
      }
      deliver(i % kResults, i / kResults, bundle);
    }
  }

  static FASTGEMM_INLINE Byte* sum_at(const DotsJob& job, int f, Index row) {
    return job.sums + f * job.sums_stride + row * 4;
  }

  template <int Bundles, bool Edge>
  static FASTGEMM_INLINE void add_adjacent(const DotsJob& job, const Starts& starts, Index row) {
    add_rows<Bundles, Edge>(
        job, starts, job.many + row * job.stride, job.stride, job.rows - row,
        [&](int f, int bundle, const auto& sums) __attribute__((always_inline)) {
          fold_bundle_into(sum_at(job, f, row + bundle * kRowBundle), sums, kAdd);
        });
  }

  // Rows that go together lie `spacing` apart, so that each continues one long run of memory.
  // Their sums wait until each run has a vector of them. Each is read from `early` bytes before it.
  static __attribute__((noinline)) void add_spaced(const DotsJob& shared, Index begin,
                                                   Index spacing, Index early) {
    DotsJob job = shared;  // a local that the stores cannot alias
    job.many -= early;
    job.few.data -= early;
    job.length += early;
    const Starts starts(job);
    for (Index first = begin; first < begin + spacing; first += kLanes) {
      Bytes waiting[kResults][kRuns / kRowBundle][kRowBundle];
      const Index count = at_most<Index>(begin + spacing - first, kLanes);
      if (count < kLanes) __builtin_memset(waiting, 0, sizeof waiting);
      for (Index i = 0; i < count; ++i) {
        const Index place = (i & 3) * kVectorBytes + (i >> 2) * kBlockBytes;
        add_rows<kRuns / kRowBundle, false>(
            job, starts, job.many + (first + i) * job.stride, spacing * job.stride, kRuns,
            [&](int f, int bundle, const auto& sums) __attribute__((always_inline)) {
              const Sum folded = fold_bundle(sums, kAdd);
              __builtin_memcpy(reinterpret_cast<Byte*>(waiting[f][bundle]) + place, &folded,
                               kBlockBytes);
            });
      }
      for (int i = 0; i < kResults * kRuns; i += kRowBundle) {
        Bytes* v = waiting[i / kRuns][i % kRuns / kRowBundle];
        zip_all<4, kRowBundle>(v);
        FASTGEMM_UNROLL
        for (int r = 0; r < kRowBundle; ++r) {
          Byte* target = sum_at(job, i / kRuns, first + (i % kRuns + r) * spacing);
          store(target, load<Sum>(target) + Sum(v[r]));
        }
      }
    }
  }

  // Starting early aligns the loads. The zeros before `few` cancel integers only.
  static Index bytes_early(const DotsJob& job) {
    const bool pays = Dot::kElement == 1 && kVectorBytes == 64 && Few <= 2 && job.stride > 0 &&
                      job.stride % kVectorBytes == 0 && job.length >= (Few == 1 ? 384 : 1024);
    return pays ? reinterpret_cast<Index>(job.many) & (kVectorBytes - 1) : 0;
  }

  static void run(const DotsJob& shared) {
    if constexpr (Few > 1 && !Addend) {
      if (shared.few.count < Few) return FewDots<Dot, Unsigned, Flip, Few - 1>::run(shared);
    }
    const DotsJob job = shared;  // a local that the stores cannot alias
    const Starts starts(job);
    Index row = 0;
    // Short rows, and Arm's narrow vectors, would lose more in putting the sums in order.
    if (kVectorBytes > 16 && job.length * Dot::kElement >= 256 && job.loose_rows >= 3 * kRows) {
      // The first and the last row must not be read beyond their ends.
      const Index early = bytes_early(job), end = early != 0 ? job.loose_rows - 1 : job.loose_rows;
      if (early != 0) {
        add_adjacent<1, true>(job, starts, 0);
        row = kRowBundle;
      }
      const Index spacing = odd_spacing(end - row, kRuns);
      add_spaced(shared, row, spacing, early);
      row += spacing * kRuns;
    }
    for (; row + kRows <= job.loose_rows; row += kRows)
      add_adjacent<kBundles, false>(job, starts, row);
    for (; row < job.rows; row += kRowBundle) add_adjacent<1, true>(job, starts, row);
  }
};

struct Dots {
  template <class Dot, bool Unsigned, bool Flip>
  static void run(const DotsJob& job) {
    if constexpr (Dot::kElement == 1) {
      if (job.few.addend != 0) return FewDots<Dot, Unsigned, Flip, 2, true>::run(job);
    }
    FewDots<Dot, Unsigned, Flip, kMaxDotVectors>::run(job);
  }
};

template <class Dot>
std::int32_t copy_and_sum(const Byte* source, Index count, Reading reading, Byte* target) {
  const auto ones = splat<Bytes>(Byte{1}), flips = splat<Bytes>(Byte(reading.flip ? 0x80 : 0));
  const auto to_signed = splat<Bytes>(Byte(reading.is_unsigned ? 0x80 : 0));
  Ints sums[kRowBundle] = {};
  const auto step = [&](Index at, Bytes x, Bytes counted) __attribute__((always_inline)) {
    store(target + at, x);
    Ints sum{};
    add_anywhere<Dot>(sum, counted, x ^ to_signed);
    sums[0] += sum;
  };
  Index at = 0;
  for (; at + kVectorBytes <= count; at += kVectorBytes) step(at, load(source + at) ^ flips, ones);
  if (at < count) {
    const Bytes mask = first_bytes_mask(count - at);
    step(at, (load_first(source + at, count - at) ^ flips) & mask, ones & mask);
  }
  return fold_bundle(sums, kAdd)[0] + (reading.is_unsigned ? 128 * static_cast<int>(count) : 0);
}

}  // namespace
}  // namespace fastgemm
