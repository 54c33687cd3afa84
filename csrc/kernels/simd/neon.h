// The operations of plain.h in NEON.
#pragma once

#include <arm_neon.h>

#include "kernels/simd/traits.h"

constexpr fastgemm::Traits kTraits{.vector_bytes = 16,
                                   .vector_registers = 32,
                                   .many_pointers = true,
                                   .aligns_loads = false,
                                   .prefetches = false,
                                   .outruns_memory = false,
                                   .shifts_bytes = true};

#include "kernels/simd/one_block.h"
#include "kernels/simd/partial.h"

namespace fastgemm {
namespace {

template <class Vector>
FASTGEMM_INLINE void keep_in_register(Vector& x) {
  asm("" : "+w"(x));
}

FASTGEMM_INLINE Bytes load_first(const Byte* source, Index count) {
  return Bytes(load_up_to_16(source, count));
}

FASTGEMM_INLINE void store_first(Byte* target, Bytes value, Index count) {
  store_up_to_16(target, Words(value), count);
}

template <int Unit>
FASTGEMM_INLINE Zipped zip(Bytes x, Bytes y) {
  if constexpr (Unit == 1) return {vzip1q_u8(x, y), vzip2q_u8(x, y)};
  if constexpr (Unit == 2)
    return {Bytes(vzip1q_s16(Shorts(x), Shorts(y))), Bytes(vzip2q_s16(Shorts(x), Shorts(y)))};
  if constexpr (Unit == 4)
    return {Bytes(vzip1q_s32(Ints(x), Ints(y))), Bytes(vzip2q_s32(Ints(x), Ints(y)))};
  return {Bytes(vzip1q_u64(Words(x), Words(y))), Bytes(vzip2q_u64(Words(x), Words(y)))};
}

FASTGEMM_INLINE Bytes permute_lanes(Bytes x, Ints from) {
  return vqtbl1q_u8(x, Bytes(from * 0x04040404 + 0x03020100));
}

FASTGEMM_INLINE Floats multiply_add(Floats sum, Floats x, Floats y) { return vfmaq_f32(sum, x, y); }
FASTGEMM_INLINE Floats fused_multiply_add(Floats sum, Floats x, Floats y) {
  return multiply_add(sum, x, y);
}

FASTGEMM_INLINE Bytes look_up(Bytes table, Bytes index) { return vqtbl1q_u8(table, index); }

// Each byte goes to the top of its lane, which is then read as a fixed-point number.
FASTGEMM_INLINE Floats load_int8_lanes(const Byte* source) {
  return vcvtq_n_f32_s32(Ints(vqtbl1q_u8(load(source), Bytes(Ints{0, 1, 2, 3} << 24 | 0xFFFFFF))),
                         24);
}
FASTGEMM_INLINE Ints load_uint16_lanes(const Byte* source) {
  return Ints(vmovl_u16(load<uint16x4_t>(source)));
}
FASTGEMM_INLINE Floats load_float16_lanes(const Byte* source) {
  return vcvt_f32_f16(vreinterpret_f16_u16(load<uint16x4_t>(source)));
}

// Adding 1.5 * 2**23 leaves the rounded value in the low bits. FCVTNS would share one pipe with
// the conversion that comes before it.
FASTGEMM_INLINE Ints round_to_int(Floats x, Ints addend) {
  const auto magic = splat<Floats>(0x1.8p23F);
  return vqsubq_s32(Ints(x + magic), Ints(magic) - addend);
}

constexpr int kHighProductShift = 31;
FASTGEMM_INLINE Ints high_product(Ints x, Ints y) { return vqdmulhq_s32(x, y); }
FASTGEMM_INLINE Ints rounded_high_product(Ints x, Ints y) { return vqrdmulhq_s32(x, y); }
FASTGEMM_INLINE Ints shift_left_saturating(Ints x, Ints count) { return vqshlq_s32(x, count); }

struct RoundingShift {
  Ints left;

  static RoundingShift by(Ints count) { return {-count}; }
  Ints operator()(Ints x) const { return vrshlq_s32(x, left); }
};

FASTGEMM_INLINE Shorts narrow(Ints x, Ints y) { return vqmovn_high_s32(vqmovn_s32(x), y); }
FASTGEMM_INLINE SignedBytes narrow_signed(Shorts x, Shorts y) {
  return vqmovn_high_s16(vqmovn_s16(x), y);
}
FASTGEMM_INLINE Bytes narrow_unsigned(Shorts x, Shorts y) {
  return vqmovun_high_s16(vqmovun_s16(x), y);
}

constexpr float kRoundSmallLimit = 32000;
FASTGEMM_INLINE Shorts round_small(Floats x, Floats y) {
  return vuzp1q_s16(Shorts(x + 0x1.8p23F), Shorts(y + 0x1.8p23F));
}

#define FASTGEMM_HAS_PAIRWISE_ADD
FASTGEMM_INLINE Ints add_pairs(Ints x, Ints y) { return vpaddq_s32(x, y); }
FASTGEMM_INLINE Floats add_pairs(Floats x, Floats y) { return vpaddq_f32(x, y); }

#define FASTGEMM_HAS_ROUNDING_NARROW
FASTGEMM_INLINE Shorts upper_halves(Ints x, Ints y) { return vuzp2q_s16(Shorts(x), Shorts(y)); }

// Halves, with ties going up, and saturates.
template <bool Unsigned>
FASTGEMM_INLINE auto narrow_halving(Shorts x, Shorts y) {
  if constexpr (Unsigned)
    return Bytes(vqrshrun_high_n_s16(vqrshrun_n_s16(x, 1), y, 1));
  else
    return SignedBytes(vqrshrn_high_n_s16(vqrshrn_n_s16(x, 1), y, 1));
}

FASTGEMM_INLINE Shorts add_without_wrapping(Shorts x, Shorts y) { return vqaddq_s16(x, y); }

}  // namespace
}  // namespace fastgemm
