// The product with grouped weights. Each step of a few columns is decoded once, into registers, and
// all the rows then pass by it. So one loop serves for a single row and for many, and a weight
// format is only a decoder.
#pragma once

#include "kernels/grouped/codes.h"
#include "kernels/grouped/inputs.h"
#include "kernels/grouped/step_dot.h"

namespace fastgemm {
namespace {

// The fields that a format has beside its scales. A loop for kAny tests for them at each step.
enum class Extra : std::uint8_t { kNone, kOffsets, kSmallAddends, kAny };

// Scales is the Number of the scales and offsets, or nullptr to look that up at each step.
template <class Dot, bool OneRow, int Bits, int ValueBits, int Step, Extra Has, auto Scales>
struct GroupedProduct {
  using Input = InputStep<Step, Dot::kPair>;
  static constexpr int kQuads = Step / 4, kPair = Dot::kPair;
  // Half steps leave registers for a second vector of columns.
  static constexpr int V = Step == 16 ? 2 : Dot::kVectors;
  static constexpr Byte kFlip = ValueBits == 8 && Dot::kUnsignedValues ? 0x80 : 0;
  // Many rows repay adding the addends to the values themselves, which makes those a bit wider.
  static constexpr bool kAddsToValues = Has == Extra::kSmallAddends && !OneRow;

  Bytes table;
  Index rows;  // a multiple of kPair
  Index columns;
  FieldReader scale_reader, offset_reader, addend_reader;

  // Of the step at hand.
  struct Numbers {
    PanelFloats scales, offsets, addends;
  };

  FASTGEMM_INLINE bool has_offsets() const {
    return Has == Extra::kAny ? offset_reader.exists() : Has == Extra::kOffsets;
  }
  FASTGEMM_INLINE bool has_addends() const {
    return Has == Extra::kAny ? addend_reader.exists() : Has == Extra::kSmallAddends;
  }

  template <int Half>
  FASTGEMM_INLINE void decode(const Byte* lines, const Floats& addend, Bytes (&w)[kQuads]) const {
    Bytes addends{};
    if constexpr (kAddsToValues) addends = Bytes((Ints(addend + kSumBase) & 0xFF) * 0x01010101);
    for_each_constant<kQuads>([&](auto quad) FASTGEMM_INLINED {
      constexpr int kQuad = decltype(quad)::kValue;
      const Bytes codes = read_codes<Bits, Half * kQuads + kQuad>(lines);
      w[kQuad] = ValueBits != Bits ? look_up(table, codes) : (codes ^ kFlip) + addends;
    });
    Dot::arrange(w);
  }

  // One step of R rows and of the columns from vector `first` on.
  template <int R>
  FASTGEMM_INLINE void add_rows(const Input* x, const Bytes (&w)[V][kQuads],
                                const Floats (&scales)[kPair][V], const Numbers& numbers,
                                PanelFloats* totals, int first) const {
    Ints sums[R][V];
    FASTGEMM_EACH_SUM (r, v) {
      x = opaque(x);  // because loading a start again is cheaper than copying its register
      sums[r][v] = Input::template spread<Ints>(x[r / kPair].start);
    }
    Dot::template add<ValueBits + (kAddsToValues ? 1 : 0)>(sums, x, w);
    Floats terms[R][V];
    const auto add_times_input_sum = [&](const PanelFloats& field) FASTGEMM_INLINED {
      FASTGEMM_EACH_SUM (r, v)
        terms[r][v] =
            fused_multiply_add(terms[r][v], Input::template spread<Floats>(x[r / kPair].sum),
                               Dot::columns(field[first + v], r));
    };
    FASTGEMM_EACH_SUM (r, v) terms[r][v] = Floats(sums[r][v]) - kSumBase;
    // This is exact, because every number in it is an integer below 2**24.
    if (has_addends() && !kAddsToValues) add_times_input_sum(numbers.addends);
    FASTGEMM_EACH_SUM (r, v) terms[r][v] *= scales[r % kPair][v];
    if (has_offsets()) add_times_input_sum(numbers.offsets);
    FASTGEMM_EACH_SUM (r, v) {
      Floats& total = totals[r][first + v];
      total = fused_multiply_add(total, terms[r][v],
                                 Input::template spread<Floats>(x[r / kPair].scale));
    }
  }

  template <int Half>
  FASTGEMM_INLINE void add_strip(const Input* x, const Byte* lines, const Numbers& numbers,
                                 PanelFloats* totals, int first) const {
    Bytes w[V][kQuads];
    Floats scales[kPair][V];
    FASTGEMM_UNROLL
    for (int v = 0; v < V; ++v) {
      decode<Half>(lines + (first + v) * kVectorBytes, numbers.addends[first + v], w[v]);
      FASTGEMM_UNROLL
      for (int r = 0; r < kPair; ++r) scales[r][v] = Dot::columns(numbers.scales[first + v], r);
    }
    if constexpr (OneRow) {
      add_rows<1>(x, w, scales, numbers, totals, first);
    } else {
      const PanelFloats* end = totals + rows;
      for (; totals + Dot::kRows <= end; totals += Dot::kRows, x += Dot::kRows / kPair)
        add_rows<Dot::kRows>(x, w, scales, numbers, totals, first);
      if constexpr (Dot::kRows > kPair) {
        for (; totals < end; totals += kPair, ++x)
          add_rows<kPair>(x, w, scales, numbers, totals, first);
      }
    }
  }

  FASTGEMM_INLINE void add_block(const Input*& x, const Byte* lines, Index superblock,
                                 Numbers& numbers, PanelFloats* totals) {
    prefetch_run<Bits * kLineBytes>(lines);
    for_each_constant<kBlockDepth / Step>([&](auto half) FASTGEMM_INLINED {
      constexpr int kHalf = decltype(half)::kValue;
      scale_reader.template read<Scales>(superblock, numbers.scales);
      if (has_offsets()) offset_reader.template read<Scales>(superblock, numbers.offsets);
      if (has_addends())
        addend_reader.template read<Number::kInt8, false>(superblock, numbers.addends);
      if constexpr (OneRow) {
        FASTGEMM_UNROLL
        for (int v = 0; v < kGroupedVectors; v += V) add_strip<kHalf>(x, lines, numbers, totals, v);
      } else {
        for (int v = 0; v * kLanes < columns; v += V)
          add_strip<kHalf>(x, lines, numbers, totals, v);
      }
      x += OneRow ? 1 : rows / kPair;
    });
  }

  static void add_panel(const GroupedPanels& b, const GroupedJob& job, Index panel) {
    GroupedProduct product{
        load_blocks(b.coding.table, 0) ^ kFlip,
        round_up(job.rows, kPair),
        at_most<Index>(job.first_column + job.columns - panel * kGroupedColumns, kGroupedColumns),
        {b, kScales, panel},
        {b, kOffsets, panel},
        {b, kAddends, panel}};
    const auto* x = reinterpret_cast<const Input*>(job.inputs);
    const Byte* lines = b.codes + panel * b.panel_stride;
    auto* totals = reinterpret_cast<PanelFloats*>(job.totals);
    Numbers numbers{};
    PanelFloats held;  // a single row's totals stay in registers
    FASTGEMM_UNROLL
    for (int v = 0; v < kGroupedVectors; ++v) held[v] = totals[0][v];
    for (std::size_t block = 0, blocks = b.blocks; block < blocks;
         ++block, lines += Bits * kLineBytes)
      product.add_block(x, lines, block / (kSuperblockDepth / kBlockDepth), numbers,
                        OneRow ? &held : totals);
    if (OneRow) store_each<kGroupedVectors>(totals, held);
  }
};

}  // namespace
}  // namespace fastgemm
