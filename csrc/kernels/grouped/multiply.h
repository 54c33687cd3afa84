// The product with grouped weights. Each step of a few columns is decoded once, into registers, and
// all the rows then pass by it. So one loop serves for a single row and for many, and a weight
// format is only a decoder.
#pragma once

#include "kernels/grouped/codes.h"
#include "kernels/grouped/inputs.h"
#include "kernels/grouped/step_dot.h"

namespace fastgemm {
namespace {

constexpr int kGroupedVectors = kGroupedColumns / kLanes;

template <class Dot, int Bits, int ValueBits, int Step, bool OneRow>
struct GroupedProduct {
  using Input = InputStep<Step, Dot::kPair>;
  using Totals = Floats[kGroupedVectors];
  static constexpr int kQuads = Step / 4, kPair = Dot::kPair;
  // Half steps leave registers for twice the columns.
  static constexpr int kVectors =
      at_most(Dot::kVectors * kBlockDepth / Step, at_least(Dot::kVectors, 2));
  static constexpr Byte kFlip = ValueBits == 8 && Dot::kUnsignedValues ? 0x80 : 0;

  Bytes table;
  Index rows;  // a multiple of kPair
  bool has_offsets, has_addends;

  template <int Half>
  FASTGEMM_INLINE void decode(const Byte* lines, Bytes (&w)[kQuads]) const {
    for_each_constant<kQuads>([&](auto quad) FASTGEMM_INLINED {
      const Bytes codes = read_codes<Bits, Half * kQuads + quad.kValue>(lines);
      w[quad.kValue] = ValueBits != Bits ? look_up(table, codes) : codes ^ kFlip;
    });
    Dot::arrange(w);
  }

  // One step of R rows and of the columns from vector `first` on.
  template <int R>
  FASTGEMM_INLINE void add_rows(const Input* x, const Bytes (&w)[kVectors][kQuads],
                                const Floats (&scales)[kPair][kVectors], const float* numbers,
                                Totals* totals, int first) const {
    constexpr int V = kVectors;
    const auto column_numbers = [&](int field, int r, int v) FASTGEMM_INLINED {
      return Dot::columns(load<Floats>(numbers + field + v * kLanes), r);
    };
    const auto row_sum = [&](int r) FASTGEMM_INLINED {
      return Input::template spread<Floats>(x[r / kPair].sum);
    };
    Ints sums[R][V];
    // Loading each start again is cheaper than copying a register.
    FASTGEMM_EACH_SUM (r, v) {
      x = opaque(x);
      sums[r][v] = Input::template spread<Ints>(x[r / kPair].start);
    }
    Dot::template add<ValueBits>(sums, x, w);
    Floats terms[R][V];
    FASTGEMM_EACH_SUM (r, v) terms[r][v] = Floats(sums[r][v]) - kSumBase;
    if (has_addends) {
      // This is exact, because every number in it is an integer below 2**24.
      FASTGEMM_EACH_SUM (r, v)
        terms[r][v] =
            multiply_add(terms[r][v], row_sum(r), column_numbers(GroupNumbers::kToAddends, r, v));
    }
    FASTGEMM_EACH_SUM (r, v) terms[r][v] *= scales[r % kPair][v];
    if (has_offsets) {
      FASTGEMM_EACH_SUM (r, v)
        terms[r][v] = fused_multiply_add(terms[r][v], row_sum(r),
                                         column_numbers(GroupNumbers::kToOffsets, r, v));
    }
    FASTGEMM_EACH_SUM (r, v) {
      Floats& total = totals[r][first + v];
      total = fused_multiply_add(total, terms[r][v],
                                 Input::template spread<Floats>(x[r / kPair].scale));
    }
  }

  template <int Half>
  FASTGEMM_INLINE void add_strip(const Input* x, const Byte* lines, const float* numbers,
                                 Totals* totals, int first) const {
    numbers += first * kLanes;
    Bytes w[kVectors][kQuads];
    Floats scales[kPair][kVectors];
    FASTGEMM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      decode<Half>(lines + (first + v) * kVectorBytes, w[v]);
      FASTGEMM_UNROLL
      for (int r = 0; r < kPair; ++r)
        scales[r][v] = Dot::columns(load<Floats>(numbers + v * kLanes), r);
    }
    if constexpr (OneRow) {
      add_rows<1>(x, w, scales, numbers, totals, first);
    } else {
      const Totals* end = totals + rows;
      for (; totals + Dot::kRows <= end; totals += Dot::kRows, x += Dot::kRows / kPair)
        add_rows<Dot::kRows>(x, w, scales, numbers, totals, first);
      for (; Dot::kRows > kPair && totals < end; totals += kPair, ++x)
        add_rows<kPair>(x, w, scales, numbers, totals, first);
    }
  }

  FASTGEMM_INLINE void add_block(const Input*& x, const Byte* lines, const float*& numbers,
                                 Totals* totals) const {
    prefetch_run<Bits * kLineBytes>(lines);
    for_each_constant<kBlockDepth / Step>([&](auto half) FASTGEMM_INLINED {
      constexpr int kHalf = half.kValue;
      if constexpr (OneRow) {
        FASTGEMM_UNROLL
        for (int v = 0; v < kGroupedVectors; v += kVectors)
          add_strip<kHalf>(x, lines, numbers, totals, v);
      } else {
        for (int v = 0; v < kGroupedVectors; v += kVectors)
          add_strip<kHalf>(x, lines, numbers, totals, v);
      }
      x += OneRow ? 1 : rows / kPair;
      numbers += kGroupedColumns;
    });
  }

  static void add_panel(const GroupedPanels& b, const GroupedJob& job, Index panel) {
    constexpr Index kSuperblock = kSuperblockDepth / kBlockDepth;
    GroupNumbers numbers(b, panel);
    const GroupedProduct product{load_blocks(b.coding.table, 0) ^ kFlip, round_up(job.rows, kPair),
                                 numbers.has_offsets(), numbers.has_addends()};
    const auto* x = reinterpret_cast<const Input*>(job.inputs);
    const Byte* lines = b.codes + panel * b.panel_stride;
    auto* totals = reinterpret_cast<Totals*>(job.totals);
    for (Index first = 0; first < b.blocks; first += kSuperblock) {
      const auto blocks = static_cast<int>(at_most(b.blocks - first, kSuperblock));
      numbers.read(first / kSuperblock, blocks * kBlockDepth / Step);
      const float* next = numbers.values;
      Totals held;  // a single row's totals stay in registers
      FASTGEMM_UNROLL
      for (int v = 0; OneRow && v < kGroupedVectors; ++v) held[v] = totals[0][v];
      for (const Byte* end = lines + blocks * Bits * kLineBytes; lines < end;
           lines += Bits * kLineBytes)
        product.add_block(x, lines, next, OneRow ? &held : totals);
      if (OneRow) store_each<kGroupedVectors>(totals, held);
    }
  }
};

template <class Dot, bool OneRow>
void multiply_grouped(const GroupedPanels& b, const GroupedJob& job) {
  const auto for_codes = [&](auto bits, auto value_bits) {
    constexpr int kBits = bits.kValue, kValueBits = value_bits.kValue;
    // No format has groups of 16 with five bits, or with a table.
    constexpr int kShortStep = kBits == kValueBits && kBits != 5 ? 16 : 32;
    return b.coding.step == 16
               ? GroupedProduct<Dot, kBits, kValueBits, kShortStep, OneRow>::add_panel
               : GroupedProduct<Dot, kBits, kValueBits, 32, OneRow>::add_panel;
  };
  const int bits = b.coding.bits, value_bits = b.coding.value_bits;
  const auto add_panel = bits == 2         ? for_codes(Constant<2>{}, Constant<2>{})
                         : bits == 5       ? for_codes(Constant<5>{}, Constant<5>{})
                         : bits == 6       ? for_codes(Constant<6>{}, Constant<6>{})
                         : bits == 8       ? for_codes(Constant<8>{}, Constant<8>{})
                         : value_bits == 4 ? for_codes(Constant<4>{}, Constant<4>{})
                         : value_bits == 5 ? for_codes(Constant<4>{}, Constant<5>{})
                                           : for_codes(Constant<4>{}, Constant<8>{});
  auto* totals = reinterpret_cast<Floats(*)[kGroupedVectors]>(job.totals);
  const Index rows = job.rows;
  for (Index column = 0; column < job.columns; column += kGroupedColumns) {
    for (int v = 0; v < kGroupedVectors; ++v) {
      const auto bias = load<Floats>(job.bias.data + (column + v * kLanes) * job.bias.step);
      for (Index row = 0; row < round_up(rows, Dot::kPair); ++row)
        totals[row][v] = Dot::columns(bias, static_cast<int>(row % Dot::kPair));
    }
    add_panel(b, job, (job.first_column + column) / kGroupedColumns);
    for (int v = 0; v < kGroupedVectors; ++v) {
      const Index first = column + v * kLanes, count = at_most<Index>(job.columns - first, kLanes);
      for (Index row = 0; count > 0 && row < rows; row += Dot::kPair) {
        Floats sums[Dot::kPair];
        FASTGEMM_UNROLL
        for (int r = 0; r < Dot::kPair; ++r) sums[r] = totals[row + r][v];
        Dot::exchange(sums);
        FASTGEMM_UNROLL
        for (int r = 0; r < Dot::kPair; ++r) {
          if (row + r < rows)
            store_vectors<1>(job.sums + (row + r) * job.sums_stride + first * 4, sums + r,
                             count * 4);
        }
      }
    }
  }
}

// A single row takes RowDot, which is never one that pairs rows.
template <class Dot, class RowDot>
struct Grouped {
  static_assert(RowDot::kPair == 1 && RowDot::kUnsignedValues == Dot::kUnsignedValues);

  // Two rows on their own never take less room than a pair.
  static Index inputs_bytes(const GroupedPanels& b, Index rows) {
    const Index block =
        b.coding.step == 16 ? 2 * sizeof(InputStep<16, 1>) : sizeof(InputStep<32, 1>);
    return b.blocks * block * round_up(rows, Dot::kPair);
  }

  static void quantize(const GroupedPanels& b, const Matrix& x, Index rows, Index depth,
                       Byte* inputs) {
    const int zero = b.coding.zero + (b.coding.value_bits == 8 && Dot::kUnsignedValues ? 128 : 0);
    const auto run = b.coding.step == 16
                         ? (rows == 1 ? quantize_inputs<16, 1> : quantize_inputs<16, Dot::kPair>)
                         : (rows == 1 ? quantize_inputs<32, 1> : quantize_inputs<32, Dot::kPair>);
    run(x, rows, depth, zero, inputs);
  }

  static void multiply(const GroupedPanels& b, const GroupedJob& job) {
    (job.rows == 1 ? multiply_grouped<RowDot, true> : multiply_grouped<Dot, false>)(b, job);
  }
};

}  // namespace
}  // namespace fastgemm
