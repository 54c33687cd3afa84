// Decodes the codes and the per-group numbers of a panel of grouped weights.
#pragma once

#include "kernels/simd/numbers.h"

namespace fastgemm {
namespace {

// Two vectors share each broadcast of the inputs, and a line is at least a cache line.
constexpr int kGroupedColumns = at_least(16, 2 * kLanes), kLineBytes = 4 * kGroupedColumns;
constexpr int kGroupedVectors = kGroupedColumns / kLanes;

// One vector's columns of a quad, whose first line is at `lines`.
template <int Bits, int Quad, int Done = 0>
FASTGEMM_INLINE Bytes read_codes(const Byte* lines) {
  constexpr CodePiece kPiece = piece_of(Bits, Quad, Done);
  constexpr Byte kMask = ((1 << kPiece.bits) - 1) << Done;
  const Bytes piece = shift_bytes<kPiece.first_bit - Done>(load(lines + kPiece.line * kLineBytes));
  if constexpr (Done + kPiece.bits < Bits) {
    const Bytes higher = read_codes<Bits, Quad, Done + kPiece.bits>(lines);
    // The first form is one bitwise select.
    return kTraits.shifts_bytes ? higher ^ ((higher ^ piece) & kMask) : higher | (piece & kMask);
  }
  // After a shift of bytes nothing lies above a line's top piece, and lower pieces replace the
  // rest.
  return kTraits.shifts_bytes && kPiece.first_bit + kPiece.bits == 8 ? piece : piece & kMask;
}

using PanelFloats = Floats[kGroupedVectors];

// Walks along one field of a panel, a step at a time.
class FieldReader {
 public:
  FASTGEMM_INLINE FieldReader(const GroupedPanels& b, Field which, Index panel)
      : number_(b.fields[which].number),
        steps_(b.fields[which].steps),
        left_(steps_),
        next_(start_of(b.fields[which], panel)),
        factors_(which != kAddends ? start_of(b.fields[which + 1], panel) : nullptr) {}

  FASTGEMM_INLINE bool exists() const { return next_ != nullptr; }

  // Known is the field's Number, or nullptr to look that up. Scales and offsets have factors if
  // they are int8, and their groups are then of one step.
  template <auto Known, bool MayHaveFactors = true>
  FASTGEMM_INLINE void read(Index superblock, PanelFloats& values) {
    if constexpr (kSame<decltype(Known), Number>) {
      constexpr bool kHasFactors = MayHaveFactors && Known == Number::kInt8;
      constexpr Index kVectorSize = kLanes * size_of(Known);
      if (kTraits.prefetches) __builtin_prefetch(next_ + 512);
      FASTGEMM_UNROLL
      for (int v = 0; v < kGroupedVectors; ++v) {
        values[v] = load_widened<Known>(next_ + v * kVectorSize);
        if (kHasFactors)
          values[v] *= load<Floats>(factors_ + superblock * kLineBytes + v * kVectorBytes);
      }
      const bool ends_group = kHasFactors || --left_ == 0;
      next_ += ends_group ? kGroupedVectors * kVectorSize : 0;
      left_ = ends_group ? steps_ : left_;
    } else {
      with_number(number_, [&](auto number) FASTGEMM_INLINED {
        read<decltype(number)::kValue>(superblock, values);
      });
    }
  }

 private:
  static FASTGEMM_INLINE const Byte* start_of(const GroupField& field, Index panel) {
    return field.data + panel * field.panel_stride;
  }

  Number number_;
  Index steps_, left_;  // in each group, and in this one
  const Byte *next_, *factors_;
};

}  // namespace
}  // namespace fastgemm
