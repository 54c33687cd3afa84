// Interleaving, transposing and horizontal reduction, all built from zips.
#pragma once

#include "kernels/simd/types.h"

namespace fastgemm {
namespace {

// Afterwards the blocks of v, read in order, take one unit from each vector in turn.
template <int Unit, int Count>
FASTGEMM_INLINE void zip_all(Bytes* v) {
  FASTGEMM_UNROLL
  for (int round = 1; round < Count; round *= 2) {
    Zipped pairs[(Count + 1) / 2];
    FASTGEMM_UNROLL
    for (int i = 0; i < Count / 2; ++i) pairs[i] = zip<Unit>(v[i], v[i + Count / 2]);
    FASTGEMM_UNROLL
    for (int i = 0; i < Count / 2; ++i) {
      v[2 * i] = pairs[i].low;
      v[2 * i + 1] = pairs[i].high;
    }
  }
}

// Turns Count rows into [column][Count].
template <int Count>
FASTGEMM_INLINE void interleave(Bytes* v) {
  if constexpr (Count > 1) {
    FASTGEMM_UNROLL
    for (int i = 0; i < Count; ++i) v[i] = order_before_zip(v[i], Count);
    zip_all<1, Count>(v);
  }
}

constexpr auto kAdd = [](auto x, auto y) { return x + y; };
constexpr auto kLarger = [](auto x, auto y) { return at_least(x, y); };

template <class Vector, class Combine>
FASTGEMM_INLINE Vector combine_pair(Zipped pair, Combine combine) {
  return combine(Vector(pair.low), Vector(pair.high));
}

// In each block, combines the lanes of v[i] into lane i.
template <class Vector, class Combine>
FASTGEMM_INLINE Vector fold_within_blocks(const Vector (&v)[kRowBundle], Combine combine) {
#if defined(FASTGEMM_HAS_PAIRWISE_ADD)
  if constexpr (kSame<const Combine, decltype(kAdd)>)
    return add_pairs(add_pairs(v[0], v[1]), add_pairs(v[2], v[3]));
#endif
  const auto front = combine_pair<Vector>(zip<4>(Bytes(v[0]), Bytes(v[1])), combine);
  const auto back = combine_pair<Vector>(zip<4>(Bytes(v[2]), Bytes(v[3])), combine);
  return combine_pair<Vector>(zip<8>(Bytes(front), Bytes(back)), combine);
}

// Combines all lanes of v[i] into lane i.
template <class Vector, class Combine>
FASTGEMM_INLINE Vector fold_bundle(const Vector (&v)[kRowBundle], Combine combine) {
  return fold_blocks(fold_within_blocks(v, combine), combine);
}

// Folds v[i] into the 32-bit target[i].
template <class Vector, class Combine>
FASTGEMM_INLINE void fold_bundle_into(void* target, const Vector (&v)[kRowBundle],
                                      Combine combine) {
  const auto before = Vector(load_blocks(static_cast<Byte*>(target), 0));
  const Vector after = combine(before, fold_bundle(v, combine));
  __builtin_memcpy(target, &after, kBlockBytes);
}

// Finishes the results of fold_within_blocks for several bundles at once, with a lane for each row.
constexpr int kLaneBundles = kLanes / kRowBundle;
template <class Vector, class Combine>
FASTGEMM_INLINE Vector join_bundles(Vector (&v)[kLaneBundles], Combine combine) {
  FASTGEMM_UNROLL
  for (int count = kLaneBundles / 2; count > 0; count /= 2) {
    FASTGEMM_UNROLL
    for (int i = 0; i < count; ++i)
      v[i] = combine_pair<Vector>(unzip_blocks(Bytes(v[2 * i]), Bytes(v[2 * i + 1])), combine);
  }
  return v[0];
}

// Transposes `rows` rows of `bytes` bytes, in units of Unit bytes, flipping as it goes.
// A last unit that the source fills only in part is padded with zeros.
template <int Unit>
void transpose_units(const Byte* source, Index stride, Index rows, Index bytes, Byte flip,
                     Byte* target, Index target_stride) {
  constexpr int kSide = kBlockBytes / Unit;
  constexpr Index kRows = kVectorBytes / Unit;
  const auto flips = splat<Bytes>(flip);
  const auto transposed = [&](const Byte* corner, Index step, Bytes* v) FASTGEMM_INLINED {
    FASTGEMM_UNROLL
    for (int i = 0; i < kSide; ++i) v[i] = load_blocks(corner + i * step, kSide * step) ^ flips;
    zip_all<Unit, kSide>(v);
  };
  for (Index row = 0; row < rows; row += kRows) {
    const Index height = at_most(rows - row, kRows);
    const Byte* strip = source + row * stride;
    Byte* to = target + row * Unit;
    Index at = 0;
    Bytes v[kSide];
    for (; height == kRows && at + kBlockBytes <= bytes; at += kBlockBytes) {
      transposed(strip + at, stride, v);
      FASTGEMM_UNROLL
      for (int i = 0; i < kSide; ++i, to += target_stride) store(to, v[i]);
    }
    for (; at < bytes; at += kBlockBytes) {
      const Index width = at_most<Index>(bytes - at, kBlockBytes);
      const Bytes padding = flips & ~first_bytes_mask(width);
      Byte edge[kRows][kBlockBytes] = {};
      for (Index i = 0; i < height; ++i) {
        const Bytes piece = load_first(strip + i * stride + at, width) | padding;
        __builtin_memcpy(edge[i], &piece, kBlockBytes);
      }
      transposed(reinterpret_cast<Byte*>(edge), kBlockBytes, v);
      for (Index i = 0; i * Unit < width; ++i, to += target_stride)
        store_first(to, v[i], height * Unit);
    }
  }
}

}  // namespace
}  // namespace fastgemm
