#pragma once

// Carries out one run of a member. It decides nothing: it reports what happens to the state machine.

#include <memory>
#include <string>
#include <vector>

#include "process/local_launcher.hpp"
#include "session/files/deliveries.hpp"
#include "session/log_source.hpp"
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

/// A replica that a run is in, or that it has in its `hosts`.
struct Host {
  machine::MemberId id;
  std::string pod_name;
  std::shared_ptr<Replica> replica;
};

/// What one action `Start` asks for.
struct Turn {
  /// The member's restarts, and its program's name as `Command::name` has it.
  int restarts = 0;
  std::string program;
  std::vector<Host> hosts;
  std::optional<machine::action::Adoption> adoption;
};

/// One member's run, from the action `Start` until it is gone, with those that follow it in the same replica.
struct Run {
  enum class Halt : std::uint8_t { no, announced, due };

  machine::MemberId id;
  /// The member's name.
  std::string name;
  /// Set when the state machine wants it removed.
  Latch stop;
  /// A halt that the state machine wants is due once that has been saved, and is `no` again once it is done.
  Halt halt = Halt::no;
  /// It is set for the next start in a replica that is halted.
  std::optional<Turn> next_turn;
  /// It is notified when one of those two changes.
  Notifier changed;
  /// An adopted run must not be stopped before this is set, or it would leave lines unread and a pod unseen.
  Latch taken_up;
  /// A replica's place. Tasks in it share it, and it may outlive the run for them.
  std::shared_ptr<Replica> replica;
  /// If there is one, the run takes it, or else waits until it is gone.
  std::shared_ptr<EarlyReplica> early;
  /// The output of its main program, for as long as that is being read.
  LogSource* log = nullptr;
  /// It runs a task beside the coordinator.
  LocalLauncher here;
  /// The most bytes of memory that a replica has been seen to use.
  std::uint64_t peak_memory = 0;
};

/// Serves one stop of a Python debugger, as src/agent/inspect/sitecustomize.py describes it. It must not throw `Error`.
using BreakpointHandler = std::function<Task<>(std::unique_ptr<ByteStream>)>;

/// What a run needs of its session, which outlives it.
struct RunContext {
  const std::string& session;
  Backend& backend;
  Journal& journal;
  const Values& values;
  std::function<void(machine::Input)> report;
  std::function<void(const std::string&)> notice;
  /// It is empty where replicas need not offer it.
  BreakpointHandler on_breakpoint;
};

// For both, what is given by reference must outlive the run.

/// Brings the replica up and keeps it, also after its program has exited. Cancellation stops and removes it.
Task<> run_replica(const RunContext& context, Run& run, const RoleSpec& role, Turn turn, Deliveries& deliveries);
/// Returns when the task has exited. Cancellation stops it.
Task<> run_task(const RunContext& context, Run& run, const TaskSpec& task, Turn turn);
/// Whether a task runs beside the coordinator, wholly or in part, and so ends with it.
bool ends_with_coordinator(const TaskSpec& task);

}  // namespace muster
