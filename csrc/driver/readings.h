// How the loops of a skinny product read its operands, and which zero points they take out
// themselves. Either operand may be the few vectors; the other's rows or columns are "the many".
#pragma once

#include "driver/blocking.h"

namespace fastgemm {

struct Readings {
  Readings(const Task& task, const Blocking& blocking);

  Reading few{}, many{};
  bool by_sign = false;  // the one row goes as magnitudes
  int addend = 0;        // see FewVectors
  int start_factor = 0;  // times the sum of one of the few, takes out the zero point of the many
  // All that the loops add to each operand. One that cancels a zero point spares Terms its pass.
  int few_shift = 0, many_shift = 0;
};

}  // namespace fastgemm
