#pragma once

#include "agent/child/guard.hpp"
#include "agent/inspect/processes.hpp"

namespace muster::agent {

/// What is looked at: a whole container, or on the coordinator's machine only what the guards have below them.
struct Subject {
  Guards guards;
  bool is_container = false;
  /// It starts `nvidia-smi`.
  Guard::Spawn spawn;
};

/// Gives the processes and the usage, as far as they are wanted. Measuring the usage takes half a second.
Task<Inspection> inspect(Subject subject, Inspect wanted);

}  // namespace muster::agent
