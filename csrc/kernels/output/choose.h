// Picks the Requantizer and the Writer for a call, alone or fused into the loop before them.
#pragma once

#include "kernels/output/stage.h"

namespace fastgemm {
namespace {

// A Host is a loop that ends in a stage: its run<Requantizer, Writer> is a Host::Function. To keep
// the binary small, a Host without kEveryForm always clamps, and writes only bytes.
struct StageAlone {
  using Function = Stage;
  static constexpr bool kEveryForm = true;

  template <class Requantizer, class Writer>
  static constexpr Stage run = run_stage<Requantizer, Writer>;
};

template <class Host, class Requantizer, bool MaySkipClamp = Host::kEveryForm, bool Clamp = true>
typename Host::Function with_bytes(const StageKind& kind) {
  if constexpr (MaySkipClamp) {
    if (!kind.clamps) return with_bytes<Host, Requantizer, false, false>(kind);
  }
  if (kind.result == Type::kUint8)
    return Host::template run<Requantizer, ByteWriter<std::uint8_t, Clamp, Requantizer::kPending>>;
  if (kind.result == Type::kInt8)
    return Host::template run<Requantizer, ByteWriter<std::int8_t, Clamp, Requantizer::kPending>>;
  return nullptr;
}

// The stages that networks use, in their shortest form; null for any other.
template <class Host>
typename Host::Function choose_usual(const StageKind& kind) {
  if (kind.scaling == Scaling::kSingle && UsualSingleRounding::suits(kind))
    return with_bytes<Host, UsualSingleRounding>(kind);
  if (kind.scaling == Scaling::kDouble && kind.greatest_shift <= 0)
    return with_bytes<Host, DoubleRounding<false>, false>(kind);
  if (kind.scaling == Scaling::kFloat && !kind.has_offset && kind.largest < kRoundSmallLimit)
    return with_bytes<Host, SmallFloatRounding>(kind);
  if constexpr (Host::kEveryForm) {
    if (kind.scaling == Scaling::kDequantize && kind.result == Type::kFloat32 && !kind.clamps)
      return Host::template run<Dequantize, WordWriter<Floats, false>>;
  }
  return nullptr;
}

template <class Requantizer>
Stage any_integer_stage(const StageKind& kind) {
  if (kind.result != Type::kInt16) return with_bytes<StageAlone, Requantizer, false>(kind);
  return run_stage<Requantizer, ShortWriter<Requantizer::kPending == Pending::kZeroPoint>>;
}

inline Stage choose_stage(const StageKind& kind) {
  if (const Stage usual = choose_usual<StageAlone>(kind)) return usual;
  switch (kind.scaling) {
    case Scaling::kSingle: return any_integer_stage<SingleRounding<true>>(kind);
    case Scaling::kDouble: return any_integer_stage<DoubleRounding<true>>(kind);
    case Scaling::kFloat: return any_integer_stage<FloatRounding>(kind);
    case Scaling::kDequantize: return run_stage<Dequantize, WordWriter<Floats, true>>;
    case Scaling::kNone: break;
  }
  if (kind.result == Type::kInt32) return run_stage<Unscaled<Ints>, WordWriter<Ints, true>>;
  return run_stage<Unscaled<Floats>, WordWriter<Floats, true>>;
}

}  // namespace
}  // namespace fastgemm
