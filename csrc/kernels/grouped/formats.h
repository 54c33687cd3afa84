// Chooses the loop for a format of grouped weights, and runs it on each panel of a job.
#pragma once

#include "kernels/grouped/multiply.h"

namespace fastgemm {
namespace {

template <class Dot, bool OneRow>
struct GroupedFormats {
  using AddPanel = void (*)(const GroupedPanels&, const GroupedJob&, Index panel);
  static constexpr Number kInt8 = Number::kInt8, kF16 = Number::kFloat16, kBf16 = Number::kBfloat16,
                          kF32 = Number::kFloat32;

  const Number scales;

  // A single row gains from knowing the type of the scales, which must be one of those listed.
  template <int Bits, int ValueBits, int Step, Extra Has, Number... Listed>
  AddPanel loop() const {
    if constexpr (OneRow && sizeof...(Listed) > 0) {
      AddPanel found = nullptr;
      ((found = scales == Listed
                    ? GroupedProduct<Dot, true, Bits, ValueBits, Step, Has, Listed>::add_panel
                    : found),
       ...);
      return found;
    } else {
      return GroupedProduct<Dot, OneRow, Bits, ValueBits, Step, Has, nullptr>::add_panel;
    }
  }

  // The formats of model files have loops of their own, and the rest share those for any fields.
  AddPanel choose(const GroupedPanels& b, Index rows) const {
    const int bits = b.coding.bits, value_bits = b.coding.value_bits;
    const bool offsets = b.fields[kOffsets].data != nullptr,
               addends = b.fields[kAddends].data != nullptr;
    const bool plain = !offsets && !addends;
    if (b.coding.step == 16) {
      if (bits == 2)
        return scales == kInt8 ? loop<2, 2, 16, Extra::kOffsets, kInt8>()
                               : loop<2, 2, 16, Extra::kAny>();
      if (bits == 4)
        return scales == kInt8 ? loop<4, 4, 16, Extra::kNone, kInt8>()
                               : loop<4, 4, 16, Extra::kAny>();
      return bits == 6 ? loop<6, 6, 16, Extra::kNone, kInt8>() : loop<8, 8, 16, Extra::kAny>();
    }
    if (bits == 2) return loop<2, 2, 32, Extra::kAny>();
    if (bits == 5)
      return plain ? loop<5, 5, 32, Extra::kNone, kF16>()
                   : loop<5, 5, 32, Extra::kOffsets, kF16, kInt8>();
    if (bits == 8)
      return plain ? loop<8, 8, 32, Extra::kNone, kF16, kBf16, kF32>()
                   : loop<8, 8, 32, Extra::kAny>();
    if (value_bits == 5) return loop<4, 5, 32, Extra::kNone, kBf16>();
    if (value_bits == 8) return loop<4, 8, 32, Extra::kNone, kF16, kInt8>();
    if (plain) return loop<4, 4, 32, Extra::kNone, kF16, kBf16, kF32>();
    if (!addends && b.fields[kOffsets].number == scales)
      return loop<4, 4, 32, Extra::kOffsets, kF16, kBf16, kF32, kInt8>();
    if (!offsets && b.coding.zero < 16 && (OneRow || rows >= 12))
      return loop<4, 4, 32, Extra::kSmallAddends, kF16, kBf16, kF32>();
    return loop<4, 4, 32, Extra::kAny>();
  }
};

template <class Dot, bool OneRow>
void multiply_grouped(const GroupedPanels& b, const GroupedJob& job) {
  const auto add_panel = GroupedFormats<Dot, OneRow>{b.fields[kScales].number}.choose(b, job.rows);
  auto* totals = reinterpret_cast<PanelFloats*>(job.totals);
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
