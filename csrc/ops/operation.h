// An operation is prepared once, which resolves its shapes, plan and addresses, and can then be
// run. It needs nothing from Python to run, so a list of them can run in one native call.
#pragma once

#include "runtime/team.h"

namespace fastgemm {

class Operation {
 public:
  virtual ~Operation() = default;

  // Roughly how long one thread would take.
  virtual double cycles() const = 0;
  virtual void run(const Team& team) = 0;
};

}  // namespace fastgemm
