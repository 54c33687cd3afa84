// A score and its column as one key, which is larger for a better result, and the sorting of keys.
#pragma once

#include <cmath>
#include <limits>
#include <utility>

#include "runtime/team.h"

namespace fastgemm {

// The bits of a score as an unsigned number of the same order. NaN comes lowest, and -0.0 equals 0.
template <class T>
struct Rank {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  static constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);

  static Bits of(T score) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<Bits>(Bits(score) - Bits(std::numeric_limits<T>::min()));
    } else {
      Bits bits = 0;
      std::memcpy(&bits, &score, sizeof bits);
      return std::isnan(score) ? 0 : (bits & kSign) != 0 ? -bits : bits | kSign;
    }
  }

  static T score(Bits rank) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(rank + Bits(std::numeric_limits<T>::min()));
    } else {
      T score = NAN;
      const Bits bits = (rank & kSign) != 0 ? rank ^ kSign : -rank;
      if (rank != 0) std::memcpy(&score, &bits, sizeof bits);
      return score;
    }
  }
};

// One word holds a 32-bit rank and a column below 2**31, and two words hold any. The column counts
// down, so that the lower one wins a tie, and the last bit keeps the sign of a zero.
template <class T, bool OneWord>
struct Keys {
  using Key = std::conditional_t<OneWord, std::uint64_t, std::pair<std::uint64_t, std::uint64_t>>;
  static constexpr std::uint64_t kPlaces = OneWord ? UINT32_MAX : UINT64_MAX;

  static Key of(T score, Index column) {
    const bool negative = std::is_floating_point_v<T> && std::signbit(score);
    const std::uint64_t rank = Rank<T>::of(score),
                        place = kPlaces - 2 * column - (negative ? 1 : 0);
    if constexpr (OneWord)
      return rank << 32 | place;
    else
      return {rank, place};
  }
  static std::uint64_t first_word(const Key& key) {
    if constexpr (OneWord)
      return key;
    else
      return key.first;
  }
  static std::pair<T, Index> split(const Key& key) {
    const T score = Rank<T>::score(first_word(key) >> (OneWord ? 32 : 0));
    std::uint64_t place = 0;
    if constexpr (OneWord)
      place = ~key & kPlaces;
    else
      place = ~key.second;
    return {score == 0 && place % 2 != 0 ? -score : score, place / 2};
  }
};

// Puts the keys that belong in [first, last) there, in descending order, with all larger ones
// before them. It is a quicksort without branches on the keys, which is several times faster than
// std::sort. The keys must differ, and `spare` must have room for as many again.
template <class Key>
void order_keys(Key* begin, Key* end, Key* first, Key* last, Key* spare, Worker* worker) {
  while (end - begin > 8 && begin < last && first < end) {
    // The median of three scattered keys, so that sorted or periodic scores are no worse than
    // others.
    const Index count = end - begin;
    Key *x = begin + count * 3 / 16, *y = begin + count * 8 / 16, *z = begin + count * 11 / 16;
    Key* median = (*x < *y) == (*y < *z) ? y : (*y < *x) == (*x < *z) ? x : z;
    const Key pivot = std::exchange(*median, *--end);
    Key *middle = begin, *smaller = spare;
#pragma GCC unroll 4
    for (const Key* at = begin; at < end; ++at) {
      const Key key = *middle = *smaller = *at;
      middle += pivot < key ? 1 : 0;
      smaller += pivot < key ? 0 : 1;
    }
    *middle = pivot;
    end = std::copy(spare, smaller, middle + 1);
    if (worker != nullptr) worker->did(16 * count);
    // Recursing into the shorter side bounds the depth of the stack.
    if (middle - begin < end - middle)
      order_keys(std::exchange(begin, middle + 1), middle, first, last, spare, worker);
    else
      order_keys(middle + 1, std::exchange(end, middle), first, last, spare, worker);
  }
  if (begin >= last || first >= end) return;
  // Each of the last few keys goes straight to its place, which is the number of larger ones.
  const Key* few = std::copy(begin, end, spare) - (end - begin);
  for (Index i = 0; i < end - begin; ++i) {
    Index place = 0;
    for (Index j = 0; j < end - begin; ++j) place += few[i] < few[j] ? 1 : 0;
    begin[place] = few[i];
  }
}

}  // namespace fastgemm
