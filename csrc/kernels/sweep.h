// A few rows times a row-major matrix that is read once, and so not worth packing. A patch of the
// matrix is interleaved in registers, and each row's sums pass by it through L1.
#pragma once

#include "kernels/dot.h"
#include "kernels/shuffle.h"

namespace fastgemm {
namespace {

// Few is the number of rows, or 0 for any number. A Listed job has row_offsets.
template <class Dot, bool Unsigned, bool Flip, int Few, bool Listed = false>
struct Sweeper {
  using Sum = typename Dot::Sum;
  static constexpr int kElement = Dot::kElement, kGroup = Dot::kGroup;
  // A patch is as wide as four vectors of sums.
  static constexpr int kWidth = 4 * kLanes * kElement, kAcross = kWidth / kVectorBytes;
  static constexpr int kPerGroup = kGroup * kAcross;
  // Many rows share a patch that fills half the registers. One or two stream it, and on AVX-512
  // are best served by few streams.
  static constexpr int kStreamed = kVectorBytes == 64 ? (kElement == 4 ? 8 : Few)
                                   : kElement == 4    ? kRegisters / 2 / at_least(Few, 1)
                                                      : kRegisters / 8;
  static constexpr int kGroups = Few == 0 ? kRegisters / 2 / kPerGroup : kStreamed;
  static constexpr int kRows = kGroups * kGroup;
  static constexpr Index kStripBytes = kVectorBytes == 64 ? 32 << 10 : 16 << 10;

  // Where the rows of a patch start.
  struct Rows {
    const Byte* first;
    Index stride;
    const Byte* listed[Listed ? 2 * kRows : 1];

    FASTGEMM_INLINE const Byte* operator[](int row) const {
      return Listed ? listed[row] : first + row * stride;
    }
  };

  // For x86, where it was measured. Many rows make the strips too narrow for the hardware's
  // prefetcher.
  static FASTGEMM_INLINE void prefetch(const Rows& b, int group, Index column) {
    if (kVectorBytes == 16 || (Few != 0 && (kElement == 4 || kVectorBytes < 64))) return;
    const auto each_line = [&](int rows_ahead, Index bytes_ahead,
                               auto fetch) __attribute__((always_inline)) {
      FASTGEMM_UNROLL
      for (int i = 0; i < kGroup * ((kWidth + 63) / 64); ++i) {
        fetch(b[group * kGroup + i % kGroup + rows_ahead] + column + i / kGroup * 64 + bytes_ahead);
      }
    };
    const auto to_l1 = [](const Byte* line) { __builtin_prefetch(line); };
    const auto to_l2 = [](const Byte* line) { __builtin_prefetch(line, 0, 2); };
    if (Few == 2) return each_line(0, 256, to_l1);
    // Rows a multiple of 2048 apart share two sets of L1, and would push each other out.
    if (Few == 0 && b.stride % 2048 == 0) return each_line(at_least(2 * kRows, 8), 0, to_l2);
    each_line(at_least(kRows, 4), 0, to_l1);
  }

  // An Edge has only `rows` rows of `bytes` bytes.
  template <bool Edge>
  static FASTGEMM_INLINE void load_group(Bytes* v, const Rows& b, int group, Index column,
                                         Index rows, Index bytes) {
    prefetch(b, group, column);
    FASTGEMM_UNROLL
    for (int i = 0; i < kPerGroup; ++i) {
      const int row = group * kGroup + i / kAcross, at = i % kAcross * kVectorBytes;
      const Byte* from = b[row] + column + at;
      if (!Edge)
        v[i] = load(from);
      else
        v[i] = row < rows && at < bytes ? load_first(from, at_most<Index>(bytes - at, kVectorBytes))
                                        : Bytes{};
      if constexpr (Flip) v[i] ^= 0x80;
    }
    if constexpr (kGroup > 1) zip_all<1, kGroup>(v);
  }

  static FASTGEMM_INLINE void add_group(Sum* sums, Bytes few, const Bytes* v) {
    FASTGEMM_UNROLL
    for (int i = 0; i < kPerGroup; ++i) add_either<Dot, Unsigned>(sums + i * Dot::kSums, few, v[i]);
  }

  template <int Lane = 0>
  static FASTGEMM_INLINE void add_lanes(Sum* sums, Bytes few, const Bytes (*v)[kPerGroup]) {
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i)
      sums[i] = Dot::template add_lane<Lane, Unsigned>(sums[i], few, v[Lane][i]);
    if constexpr (Lane + 1 < kGroups) add_lanes<Lane + 1>(sums, few, v);
  }

  template <bool Edge>
  static FASTGEMM_INLINE void add_patch(const FewVectors& few, const Bytes* repeated, const Rows& b,
                                        Index column, Index rows, Index bytes, Sum* work) {
    if constexpr (Few != 0) {
      Sum sums[4 * Few];
      FASTGEMM_UNROLL
      for (int i = 0; i < 4 * Few; ++i) sums[i] = work[i];
      FASTGEMM_UNROLL
      for (int g = 0; g < kGroups; ++g) {
        Bytes v[kPerGroup];
        load_group<Edge>(v, b, g, column, rows, bytes);
        FASTGEMM_UNROLL
        for (int f = 0; f < Few; ++f) add_group(sums + 4 * f, repeated[f * kGroups + g], v);
      }
      FASTGEMM_UNROLL
      for (int f = 0; f < Few; ++f) store_each<4>(work + 4 * f, sums + 4 * f);
    } else {
      Bytes v[kGroups][kPerGroup];
      FASTGEMM_UNROLL
      for (int g = 0; g < kGroups; ++g) load_group<Edge>(v[g], b, g, column, rows, bytes);
      const Byte* row = few.data;
      for (const Sum* end = work + 4 * few.count; work != end; work += 4, row += few.stride) {
        Sum sums[] = {work[0], work[1], work[2], work[3]};
        if constexpr (Dot::kHasLanes) {
          add_lanes(sums, load(row), v);
        } else {
          FASTGEMM_UNROLL
          for (int g = 0; g < kGroups; ++g)
            add_group(sums, repeat_group<Dot>(row + g * kGroup * kElement), v[g]);
        }
        store_each<4>(work, sums);
      }
    }
  }

  // Bytes `begin` to `end` of every row, of which the first `head` make a patch of their own.
  static FASTGEMM_INLINE void run_strip(const SweepJob& job, Index begin, Index head, Index end,
                                        Sum* strip) {
    const Index step = 4 * (Few != 0 ? Few : job.few.count);
    const Index patches = (head != 0 ? 1 : 0) + (end - begin - head + kWidth - 1) / kWidth;
    for (Index i = 0; i < patches * step; ++i) strip[i] = Sum{};
    for (Index k = 0; k < job.depth; k += kRows) {
      const FewVectors few{job.few.data + k * kElement, job.few.stride, job.few.count};
      Bytes repeated[Few * kGroups + 1];
      FASTGEMM_UNROLL
      for (int i = 0; i < Few * kGroups; ++i)
        repeated[i] = repeat_group<Dot>(few.data + i / kGroups * few.stride +
                                        i % kGroups * kGroup * kElement);
      Rows b{job.b + k * job.b_stride, job.b_stride, {}};
      FASTGEMM_UNROLL
      for (int row = 0; row < (Listed ? 2 * kRows : 0); ++row)
        b.listed[row] = job.b + job.row_offsets[k + row];
      Sum* work = strip;
      for (Index at = begin; at < end;) {
        // A list is padded with rows that exist, and zeros in `few` cancel them.
        if (at >= begin + head && (Listed || k + kRows <= job.depth)) {
          for (Index left = (end - at) / kWidth; left != 0; --left, at += kWidth, work += step)
            add_patch<false>(few, repeated, b, at, 0, 0, work);
          if (at == end) break;
        }
        const Index bytes = at < begin + head ? head : at_most<Index>(end - at, kWidth);
        add_patch<true>(few, repeated, b, at, job.depth - k, bytes, work);
        at += bytes;
        work += step;
      }
    }
    for (Index at = begin; at < end; at += at < begin + head ? head : kWidth) {
      for (Index f = 0; f < job.few.count; ++f, strip += 4)
        store_in_order(job.sums + f * job.sums_stride + at * (4 / kElement), strip, job.accumulate,
                       head != 0 && at == begin ? head : kWidth);
    }
  }

  // Zips work within blocks, so block b of sums[g] holds the columns that belong in place 4b + g.
  static FASTGEMM_INLINE void store_in_order(Byte* target, const Sum* sums, bool accumulate,
                                             Index bytes) {
    FASTGEMM_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int place = i * kVectorBytes / kBlockBytes;
      const Byte* first = reinterpret_cast<const Byte*>(sums + place % 4) + place / 4 * kBlockBytes;
      Sum ordered = kGroup > 1 ? Sum(load_blocks(first, kVectorBytes)) : sums[i];
      Byte* to = target + i * kVectorBytes;
      if (accumulate) ordered += load<Sum>(to);
      // A short patch must leave the next one's sums alone.
      const Index left = bytes * (4 / kElement) - i * kVectorBytes;
      if (kVectorBytes == 16 || left >= kVectorBytes)
        store(to, ordered);
      else if (left > 0)
        store_first(to, Bytes(ordered), left);
    }
  }

  static __attribute__((noinline)) void run(const SweepJob& shared) {
    const SweepJob job = shared;  // a local that the stores cannot alias
    Sum strip[kStripBytes / kVectorBytes + 4 * kMaxSweepVectors];
    const Index width = job.columns * kElement;
    const Index patches = (width + kWidth - 1) / kWidth;
    // With few rows, L1 must also hold the long pieces of b that are on their way.
    const Index room = job.few.count <= 16 && kElement == 1 ? 16 << 10 : kStripBytes;
    const Index most = at_least<Index>(room / (4 * kVectorBytes * job.few.count), 1);
    const Index strips = (patches + most - 1) / most,
                strip_width = (patches + strips - 1) / strips * kWidth;
    // A short first patch aligns the loads of all the others, for the price of a whole one.
    const bool aligns = kVectorBytes > 16 && job.b_stride % kVectorBytes == 0 &&
                        patches >= (kElement == 4 ? 6 : at_most<Index>(3 * job.few.count, 14));
    Index head =
        aligns ? (-reinterpret_cast<Index>(job.b) & (kVectorBytes - 1)) / kElement * kElement : 0;
    for (Index begin = 0; begin < width; head = 0) {
      const Index end = at_most(begin + head + strip_width, width);
      run_strip(job, begin, head, end, strip);
      begin = end;
    }
  }
};

struct Sweep {
  template <class Dot, bool Unsigned, bool Flip>
  static void run(const SweepJob& job) {
    if constexpr (Dot::kElement == 1 && Unsigned != Dot::kUnsignedRows) {
      if (job.row_offsets != nullptr) return Sweeper<Dot, Unsigned, Flip, 1, true>::run(job);
    }
    if (job.few.count == 1) return Sweeper<Dot, Unsigned, Flip, 1>::run(job);
    if constexpr (!Flip) {
      if (job.few.count == 2) return Sweeper<Dot, Unsigned, Flip, 2>::run(job);
    }
    Sweeper<Dot, Unsigned, Flip, 0>::run(job);
  }
};

}  // namespace
}  // namespace fastgemm
