// Decodes the codes and the per-group numbers of a panel of grouped weights.
#pragma once

#include "kernels/elementwise/widen.h"

namespace fastgemm {
namespace {

// Two vectors share each broadcast of the inputs, and a line is at least a cache line.
constexpr int kGroupedColumns = at_least(16, 2 * kLanes), kLineBytes = 4 * kGroupedColumns;

// One vector's columns of a quad, whose first line is at `lines`.
template <int Bits, int Quad, int Done = 0>
FASTGEMM_INLINE Bytes read_codes(const Byte* lines) {
  constexpr CodePiece kPiece = piece_of(Bits, Quad, Done);
  const Bytes line = load(lines + kPiece.line * kLineBytes);
  const Bytes piece = shift_bytes<kPiece.first_bit - Done, ((1 << kPiece.bits) - 1) << Done>(line);
  if constexpr (Done + kPiece.bits == Bits)
    return piece;
  else
    return piece | read_codes<Bits, Quad, Done + kPiece.bits>(lines);
}

// Walks along one field of a panel, and writes it out as float32 for each step.
class FieldReader {
 public:
  FieldReader(const GroupField& field, Index panel)
      : field_(field), next_(field.data + panel * field.panel_stride), left_(field.steps) {}

  bool exists() const { return field_.data != nullptr; }

  // Reads the steps of one superblock, or fewer. `factors` may be null.
  FASTGEMM_INLINE void read(int steps, const Byte* factors, float* target) {
    with_number(field_.number, [&](auto number) FASTGEMM_INLINED {
      if (factors == nullptr)
        read_as<number.kValue, false>(steps, factors, target);
      else
        read_as<number.kValue, true>(steps, factors, target);
    });
  }

 private:
  template <Number N, bool HasFactors>
  FASTGEMM_INLINE void read_as(int steps, const Byte* factors, float* target) {
    constexpr int kVectors = kGroupedColumns / kLanes;
    const Index repeats = field_.steps;
    const Byte* next = next_;
    Index left = left_;
    Floats factor[kVectors] = {};
    FASTGEMM_UNROLL
    for (int v = 0; HasFactors && v < kVectors; ++v)
      factor[v] = load<Floats>(factors + v * kVectorBytes);
    for (const float* end = target + steps * kGroupedColumns; target < end;) {
      if (kTraits.prefetches) __builtin_prefetch(next + 512);
      FASTGEMM_UNROLL
      for (int v = 0; v < kVectors; ++v, target += kLanes) {
        const Floats x = load_widened<N>(next + v * kLanes * size_of(N));
        store(target, HasFactors ? x * factor[v] : x);
      }
      if (--left > 0) continue;
      left = repeats;
      next += kGroupedColumns * size_of(N);
    }
    next_ = next;
    left_ = left;
  }

  const GroupField& field_;
  const Byte* next_;
  Index left_;  // steps until the next group
};

// The scales, offsets and addends of one panel, a superblock at a time.
class GroupNumbers {
 public:
  GroupNumbers(const GroupedPanels& b, Index panel)
      : scales_(b.fields[kScales], panel),
        offsets_(b.fields[kOffsets], panel),
        addends_(b.fields[kAddends], panel),
        b_(b),
        panel_(panel) {}

  bool has_offsets() const { return offsets_.exists(); }
  bool has_addends() const { return addends_.exists(); }

  __attribute__((noinline)) void read(Index superblock, int steps) {
    const auto factors = [&](Field which) -> const Byte* {
      const GroupField& field = b_.fields[which];
      if (field.data == nullptr) return nullptr;
      return field.data + panel_ * field.panel_stride + superblock * kLineBytes;
    };
    scales_.read(steps, factors(kScaleFactors), values);
    if (has_offsets()) offsets_.read(steps, factors(kOffsetFactors), values + kToOffsets);
    if (has_addends()) addends_.read(steps, nullptr, values + kToAddends);
  }

  // Each of the three is [step][column], and the scales come first.
  static constexpr int kToOffsets = kSuperblockDepth / 16 * kGroupedColumns;
  static constexpr int kToAddends = 2 * kToOffsets;
  alignas(kMaxVectorBytes) float values[3 * kToOffsets];

 private:
  FieldReader scales_, offsets_, addends_;
  const GroupedPanels& b_;
  Index panel_;
};

}  // namespace
}  // namespace fastgemm
