#pragma once

#include <functional>
#include <string>

#include "session/log_source.hpp"
#include "session/values.hpp"

namespace muster {

struct ProbeTarget {
  /// It is null for a task beside the coordinator.
  Replica* replica = nullptr;
  int port = 0;
  Command command;
};

ProbeTarget target_of(const Probe& probe, const Values& values, const machine::MemberId& member, Replica* replica);

/// Tries a probe until it passes, and tells `waiting` why it has not yet. For a log probe, `log` must already be
/// looking for its text.
Task<> await_probe(Probe probe, ProbeTarget target, LogSource& log, std::function<void(Cause)> waiting);

}  // namespace muster
