// An instruction set's properties as named constants. The shared code tests these, and never the
// vector width, to learn what suits the CPUs that it is compiled for.
#pragma once

namespace fastgemm {

struct Traits {
  int vector_bytes, vector_registers;
  // A loop can keep a pointer to each of 16 rows. If not, it finds them all from one.
  bool many_pointers;
  // The kernels wait for a load that crosses two cache lines, so aligning a row pays.
  bool aligns_loads;
  // Loops that walk across many rows at once gain from prefetch instructions.
  bool prefetches;
  // The multipliers are faster than L2 can feed them, so even long runs must be prefetched, and a
  // second multiply costs less than a jump between rows.
  bool outruns_memory;
  // There are shifts of 8-bit lanes, after which a mask is often needless.
  bool shifts_bytes;
};

}  // namespace fastgemm
