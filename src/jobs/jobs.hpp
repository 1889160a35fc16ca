#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "control/client.hpp"
#include "kube/exec.hpp"
#include "logs/format.hpp"
#include "process/conversation.hpp"
#include "status/inspection.hpp"
#include "status/job_status.hpp"

namespace muster {

/// There is no such job or replica.
class NotFound : public Error {
 public:
  using Error::Error;
};

struct LogQuery {
  bool follow = false;
  /// How many last lines of each source are wanted.
  std::optional<std::int64_t> tail;
  std::optional<WallTime> since;
  LogFilter filter;
  /// It hears each new status of a standing job that is followed.
  std::function<void(const JobStatus&)> progress;
  /// It hears a detached session's events, as `-o json` prints them, at their places among the lines.
  std::function<void(const Json&)> on_event;
  /// The same for any session whose log has its events, whatever else the query asks for.
  std::function<void(const Json&)> on_history;
  /// It hears when a saved log has been read as far as it went at first. The kubelet does not tell that of its logs.
  std::function<void()> caught_up;
  /// Markers also stand where the kubelet has forgotten a container's earlier runs, or may have rotated its log.
  bool marks_doubts = false;
};

using LogHandler = std::function<Task<>(const LogLines&)>;

/// A way into one running replica. It must not outlive the `Jobs` that made it.
class ReplicaAccess {
 public:
  virtual ~ReplicaAccess() = default;

  /// Runs `work` as the guest of an agent in the replica. A pod that has none gets one for that long.
  virtual Task<> visit(std::function<Task<>(std::shared_ptr<AgentClient>)> work) = 0;
  /// `port` is a name from the role's `ports`, or a number as the session file has it.
  virtual Task<std::unique_ptr<ByteStream>> connect(std::string port) = 0;
  /// If there is one, a local program that muster can replace itself with, so that the command gets its terminal.
  [[nodiscard]] virtual std::optional<Command> stand_in(std::vector<std::string> argv, bool input,
                                                        bool terminal) const = 0;
  /// Runs a user's command without an agent, where there is no stand-in.
  virtual Task<Exit> run_bare(std::vector<std::string> argv, ProcessIo io,
                              std::function<Task<kube::TerminalSize>()> terminal) = 0;

  /// Throws `InputError` if `port` is neither.
  [[nodiscard]] int port_number(const std::string& port) const {
    const std::int64_t number = ports.contains(port) ? ports.at(port) : parse_integer(port).value_or(0);
    if (number < 1 || number > 65535) throw InputError(name + " has no port \"" + port + "\"");
    return static_cast<int>(number);
  }

  std::string name;
  /// The numbers that its ports really have, by name and by declared number.
  Ports ports;
};

inline Ports ports_in(Field stored) {
  Ports ports;
  for (const auto& entry : stored.text_map()) ports[entry.first] = static_cast<int>(stored[entry.first].integer());
  return ports;
}

/// The error for a command that needs a job's replicas, when the job has ended.
inline NotFound has_ended(const JobStatus& job) {
  const std::string advice =
      job.results
          ? describe(*job.results, job.as_argument())
          : "`muster logs " + job.name + "` has its lines, and `collect` or --collect keeps the files of a later run";
  return NotFound{"\"" + job.name + "\" has ended (" + phase_name(job.phase) +
                  "), and its replicas are gone with their files; " + advice};
}

/// A name's idle replicas are removed by themselves, so that freeing them does not cost its earlier runs.
enum class Removed : std::uint8_t { all, only_idle_replicas };

using Replicas = std::vector<std::unique_ptr<ReplicaAccess>>;

/// Views of the jobs in one place. docs/jobs.md lists a status's fields.
class Jobs {
 public:
  virtual ~Jobs() = default;

  virtual Task<std::vector<JobStatus>> list(bool with_ended) = 0;
  virtual Task<JobStatus> get(std::string name) = 0;
  /// Returns once what it removes is gone.
  virtual Task<Removed> remove(std::string name) = 0;
  /// Removes a finished job that `list` has shown, and never a later one of its name.
  virtual Task<> discard(JobStatus status) = 0;
  /// Calls `changed` whenever `list` may give something new, until cancelled.
  virtual Task<> watch(std::function<void()> changed) = 0;
  virtual Task<> logs(std::string name, LogQuery query, LogHandler handle) = 0;
  /// It does what `Session::scale` does.
  virtual Task<> scale(std::string name, std::string role, int replicas) = 0;
  /// Asks the job's coordinator where that can be reached, and otherwise each replica. With nothing wanted, it gives
  /// only how long the programs have been silent.
  virtual Task<Inspections> inspect(std::string name, agent::Inspect wanted) = 0;
  /// One request to the session's control API. A file that it delivers is one of this machine.
  virtual Task<> control(std::string name, http::Request request, control::ReplyHandler handle) = 0;
  /// Copies a detached job's results into the folder `to`, and its whole log into this machine's saved runs. It gives
  /// the job as it was before.
  virtual Task<JobStatus> fetch(std::string name, std::string to) = 0;
  /// Copies only the results, and leaves them where they are.
  virtual Task<> copy_results(std::string name, std::string to) = 0;
  /// What was submitted, as YAML and without secrets. Throws `NotFound` where that is not kept.
  virtual Task<std::string> spec(std::string name) = 0;
  /// All that Kubernetes still remembers about one run of a job and its pods, oldest first.
  virtual Task<std::vector<ClusterEvent>> cluster_events(JobStatus job) = 0;
  /// Gives at least one. `which` is a replica or a role, and all are meant if it is empty.
  virtual Task<Replicas> replicas(std::string name, std::string which) = 0;
  /// Says that `list` has found nothing, or nothing that fits a filter, or that the place itself does not exist.
  virtual Task<std::string> explain_emptiness(bool filtered) = 0;
};

}  // namespace muster
