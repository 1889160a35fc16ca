#pragma once

#include <functional>
#include <string>

#include "backend/backend.hpp"

namespace muster {

struct ProbeTarget {
  /// Null for a task beside the coordinator.
  Replica* replica = nullptr;
  int port = 0;
  Command command;
};

/// Tries a tcp, http or exec probe until it passes. `failing` hears why it has not yet.
Task<> await_probe(Probe probe, ProbeTarget target, std::function<void(const std::string&)> failing);

}  // namespace muster
