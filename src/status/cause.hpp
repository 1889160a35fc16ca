#pragma once

// Why something waits or has ended, as a value. Code decides by `Cause::code`; the sentence is made only when a person
// is about to read it.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "muster/error.hpp"

namespace muster {

/// Each has a stable word, a sentence and perhaps a hint, in the table of cause.cpp. docs/causes.md lists the words.
enum class Code : std::uint8_t {
  none,

  // Why a member is not ready yet.
  waiting_for_unit,
  waiting_for_success,
  waiting_for_place,
  waiting_for_replica,
  waiting_for_addresses,
  preparing,
  creating_pod,
  queued,
  suspended,
  requeued,
  gave_way,
  waiting_for_node,
  unschedulable,
  starting_on_node,
  creating_container,
  container_waiting,
  image_pull_delayed,
  waiting_for_remedy,
  waiting_for_quorum,
  node_silent,
  init_step,
  reaching_agent,
  receiving_files,
  setting_up,
  waiting_for_probe,
  waiting_for_line,
  probe_failing,
  restarting_with,
  being_stopped,
  pod_terminating,

  // How a member's run has ended.
  exited,
  killed,
  program_not_found,
  program_not_executable,
  start_failed,
  bad_workdir,
  no_shell,
  no_agent,
  agent_unfit,
  agent_killed,
  out_of_memory,
  node_out_of_memory,
  killed_by_probe,
  crash_loop,
  storage_exceeded,
  evicted,
  preempted,
  dequeued,
  node_lost,
  pod_deleted,
  container_lost,
  ended_by_node,
  image_pull_failed,
  bad_configuration,
  container_refused,
  claim_missing,
  mount_failed,
  pod_refused,
  exec_refused,
  outcome_unknown,
  replica_lost,
  replica_exited,
  replica_not_ready,
  mpi_failed,
  delivery_failed,
  setup_failed,
  remote_shell_failed,
  start_timeout,
  never_started,
  raised,
  peer_lost,
  coordinator_lost,

  // What has ended a session or a job.
  finished,
  finished_with_failures,
  stopped,
  deleted,
  deadline_exceeded,
  stalled,
  setup_timeout,
  no_address,
  never_admitted,
  bad_input,
  name_taken,
  session_deleted,
  taken_over,
  lease_expired,
  pods_unseen,
  results_lost,
  log_lost,
  not_removed,
  muster_failed,

  // What a standing job waits for, or has come to.
  not_picked_up,
  no_pod_yet,
  pods_missing,
  operator_reported,
  idle,

  // These are only ever told in notices.
  min_ready_holds,
  finishing,
  finish_overdue,
  rerun,
  stop_overdue,
  workspace_discarded,
  worn_out,
  not_in_place,
  going_down,
  admitted,
  memory_low,
  held,
  collecting,
  collecting_in_haste,
};

struct Cause {
  Code code = Code::none;
  /// What it is about, such as an image, a program, a node or another member.
  std::string subject;
  /// Another system's short word for it, such as `ErrImagePull`.
  std::string reason;
  /// Another system's own text.
  std::string message;
  /// An exit status or a count.
  std::int64_t number = 0;
  std::chrono::nanoseconds duration{};
  /// What to try, where the code's usual hint does not fit.
  std::string hint;
  /// The cause behind this one, if there is any. It holds at most one.
  std::vector<Cause> because;

  explicit operator bool() const noexcept { return code != Code::none; }
  bool operator==(const Cause&) const = default;
};

/// The stable word that events and `get -o json` show. It is empty for `Code::none`.
std::string_view code_name(Code code);
/// A word that only a later release knows gives `Code::none`.
Code code_named(std::string_view name);

/// The cause of a member is written to follow the member's name, as in "exited with status 3".
std::string sentence(const Cause& cause);
/// The same without the text of other systems, for a step of a timeline.
std::string headline(Cause cause);
/// What to try. It may be empty.
std::string hint(const Cause& cause);

/// An error whose cause the code that catches it needs to know.
class CausedError : public Error {
 public:
  explicit CausedError(Cause why) : Error(sentence(why)), cause(std::move(why)) {}
  /// For an error that has a message of its own around the cause.
  CausedError(Cause why, const std::string& message) : Error(message), cause(std::move(why)) {}

  Cause cause;
};

}  // namespace muster
