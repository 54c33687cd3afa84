#include "driver/readings.h"

namespace fastgemm {

Readings::Readings(const Task& task, const Blocking& blocking) {
  const Product& p = task.product;
  if (p.is_real()) return;
  const Engine& engine = p.engine();
  const bool mixed = mixes_signs(engine), sweeps = blocking.path == Path::kSweep,
             few_rows = blocking.few_rows, single = (few_rows ? p.m : p.n) == 1;
  const Type few_type = few_rows ? p.a_type : p.b_type, many_type = few_rows ? p.b_type : p.a_type;
  const auto &few_zero = few_rows ? p.plan->a_zero_point : p.plan->b_zero_point,
             &many_zero = few_rows ? p.plan->b_zero_point : p.plan->a_zero_point;
  const auto shift_against = [&](bool many_unsigned) {
    return shift_to(many_unsigned != mixed, few_type);
  };
  const auto cancels = [&](int shift) { return !few_zero.varies() && few_zero[0] + shift == 0; };

  // Read the many as they are, unless flipping them spares their sums.
  bool many_unsigned = p.quantizes_rows ? engine.unsigned_rows : many_type == Type::kUint8;
  if (!p.quantizes_rows && cancels(shift_against(!many_unsigned))) many_unsigned = !many_unsigned;
  if (sweeps && single && !cancels(shift_against(many_unsigned))) {
    by_sign =
        engine.sweeps_by_sign && few_rows && task.columns.size() >= 8 * p.kernel->vector_bytes;
    // Magnitudes are unsigned, and an addend streams fastest if it is signed.
    if (by_sign) many_unsigned = !mixed;
    if (!engine.sweeps_by_sign) many_unsigned = true;
  }
  few_shift = by_sign ? -few_zero[0] : shift_against(many_unsigned);
  many_shift = shift_to(many_unsigned, many_type);
  few = {few_shift != 0, many_unsigned != mixed};
  many = {many_shift != 0 && !p.quantizes_rows, many_unsigned};

  if (!few_zero.varies() && (sweeps || single)) addend = -few_zero[0] - few_shift;
  few_shift += addend;
  if (cancels(few_shift) && !many_zero.varies() && !p.quantizes_rows)
    start_factor = -many_zero[0] - many_shift;
  many_shift += start_factor;
}

}  // namespace fastgemm
