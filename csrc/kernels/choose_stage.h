// Picks the Step and the Writer for a call, alone or fused into the loop before them.
#pragma once

#include "kernels/stages.h"

namespace fastgemm {
namespace {

// A Host is a loop that ends in a stage: run<Step, Writer> is a Host::Function.
struct StageAlone {
  using Function = Stage;
  static constexpr bool kOnlyClampedBytes = false;

  template <class Step, class Writer>
  static void run(const StageJob& job) {
    run_stage<Step, Writer>(job);
  }
};

template <class Host, class Step, bool Clamp>
typename Host::Function with_bytes(Type result) {
  if (result == Type::kUint8)
    return Host::template run<Step, ByteWriter<std::uint8_t, Clamp, Step::kLeft>>;
  if (result == Type::kInt8)
    return Host::template run<Step, ByteWriter<std::int8_t, Clamp, Step::kLeft>>;
  return nullptr;
}

template <class Host, class Step>
typename Host::Function with_bytes(Type result, bool clamp) {
  if constexpr (!Host::kOnlyClampedBytes) {
    if (!clamp) return with_bytes<Host, Step, false>(result);
  }
  return with_bytes<Host, Step, true>(result);
}

// The stages that networks use, in their shortest form; null for any other.
template <class Host>
typename Host::Function choose_usual(Scaling scaling, Type result, StageNeeds needs) {
  switch (scaling) {
    case Scaling::kSingle:
#if defined(FASTGEMM_HAS_ROUNDING_DOWN)
      if (needs.scale_suffices) return with_bytes<Host, ScaledSingleRounding>(result, needs.clamp);
#endif
      if (!UsualSingleRounding::suits(needs)) break;
      return with_bytes<Host, UsualSingleRounding>(result, needs.clamp);
    case Scaling::kDouble:
      return needs.shift_left ? nullptr : with_bytes<Host, DoubleRounding<false>, true>(result);
    case Scaling::kFloat:
      if (needs.offset || !(needs.largest < kRoundSmallLimit)) break;
      return with_bytes<Host, SmallFloatRounding>(result, needs.clamp);
    case Scaling::kDequantize:
      if constexpr (!Host::kOnlyClampedBytes) {
        if (result == Type::kFloat32 && !needs.clamp)
          return Host::template run<Dequantize, WordWriter<Floats, false>>;
      }
      break;
    case Scaling::kNone: break;
  }
  return nullptr;
}

template <class Step>
Stage any_integer_stage(Type result) {
  if (result == Type::kInt16) return run_stage<Step, ShortWriter<Step::kLeft == Left::kZeroPoint>>;
  return with_bytes<StageAlone, Step, true>(result);
}

template <class Vector>
Stage unscaled_stage(bool clamp) {
  return clamp ? run_stage<Unscaled<Vector>, WordWriter<Vector, true>>
               : run_stage<Unscaled<Vector>, WordWriter<Vector, false>>;
}

inline Stage choose_stage(Scaling scaling, Type result, StageNeeds needs) {
  if (result == Type::kInt64 || result == Type::kFloat64) return nullptr;
  if (const Stage usual = choose_usual<StageAlone>(scaling, result, needs)) return usual;
  switch (scaling) {
    case Scaling::kSingle: return any_integer_stage<SingleRounding<true>>(result);
    case Scaling::kDouble: return any_integer_stage<DoubleRounding<true>>(result);
    case Scaling::kFloat: return any_integer_stage<FloatRounding>(result);
    case Scaling::kDequantize: return run_stage<Dequantize, WordWriter<Floats, true>>;
    case Scaling::kNone: break;
  }
  return result == Type::kInt32 ? unscaled_stage<Ints>(needs.clamp)
                                : unscaled_stage<Floats>(needs.clamp);
}

}  // namespace
}  // namespace fastgemm
