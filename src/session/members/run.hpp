#pragma once

// Carries out one run of a member. It decides nothing: it reports what happens to the state machine.

#include <memory>
#include <string>
#include <vector>

#include "session/files/deliveries.hpp"
#include "session/journal.hpp"
#include "session/values.hpp"

namespace muster {

/// A replica that was made before its turn. The session's scope keeps it alive, until it is dropped.
struct EarlyReplica {
  std::shared_ptr<Replica> replica;
  /// A run has made it its own.
  bool is_taken = false;
  Latch drop;
  Latch gone;
};

/// One run of a member, from the action `Start` until it is gone.
struct Run {
  machine::MemberId id;
  /// The member's name.
  std::string name;
  /// Set when the state machine wants it removed.
  Latch stop;
  /// A replica's place. Tasks in it share it, and it may outlive the run for them.
  std::shared_ptr<Replica> replica;
  /// If there is one, the run takes it, or else waits until it is gone.
  std::shared_ptr<EarlyReplica> early;
  /// The output of its main program, for as long as that is being read.
  LogSource* log = nullptr;
};

/// A replica that a run is in, or that it has in its `hosts`.
struct Host {
  machine::MemberId id;
  std::string pod_name;
  std::shared_ptr<Replica> replica;
};

/// What a run needs of its session, which outlives it.
struct RunContext {
  const std::string& session;
  Backend& backend;
  Journal& journal;
  const Values& values;
  std::function<void(machine::Input)> report;
};

/// Brings the replica up and keeps it, also after its program has exited. Cancellation stops and removes it.
Task<> run_replica(RunContext context, Run& run, RoleSpec role, std::vector<Host> hosts, Deliveries& deliveries);
/// Returns when the task has exited. Cancellation stops it.
Task<> run_task(RunContext context, Run& run, TaskSpec task, std::vector<Host> hosts);

}  // namespace muster
