#pragma once

// The status of any job, as `list`, `get`, the server and the records have it. docs/jobs.md lists its JSON fields.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "muster/session.hpp"
#include "runtime/json.hpp"
#include "runtime/text.hpp"
#include "status/exit.hpp"
#include "status/kept_results.hpp"

namespace muster {

enum class Phase : std::uint8_t {
  pending,
  queued,
  starting,
  running,
  restarting,
  succeeding,
  succeeded,
  failing,
  failed,
  suspending,
  suspended,
  held,
  idle,
  stopping,
  stopped,
  lost,
  deleted,
  gone,
  unknown,
};

std::string phase_name(Phase phase);
/// It takes the word in any case. A word that it does not know gives `Phase::unknown`.
Phase phase_named(const std::string& word);

/// When one step of a member's first start began.
struct Step {
  std::string name;
  WallTime time;
};

struct MemberStatus {
  Member member;
  /// False where only the coordinator could know, and it has not said.
  bool knows_restarts = true;
  std::vector<Step> timeline;
  /// These three are set for a member that was seen as a pod.
  std::string pod;
  std::string container;
  std::int64_t gpus = 0;
  /// Set if the pod can never start. It holds what to try, which may be empty.
  std::optional<std::string> stuck;
  /// For how long its program, which runs, has written nothing.
  std::optional<std::chrono::seconds> silent;
  /// In bytes. It is 0 where that is not known.
  std::int64_t peak_memory = 0;
  /// How its pod's program has ended. This is not part of the JSON.
  std::optional<Exit> exit;
};

/// One of Kubernetes' events about a job or its pods.
struct ClusterEvent {
  WallTime time;
  std::string type;
  /// A member's name, or `job`.
  std::string about;
  std::string reason;
  std::string message;
};

/// An object in a cluster, by its path in the API and its UID.
struct ObjectRef {
  std::string path;
  std::string uid;
};

constexpr const char* session_type = "session";

struct JobStatus {
  std::string name;
  std::string namespace_name;
  /// `local` or `kubernetes`.
  std::string backend = "kubernetes";
  std::string type = session_type;
  /// What runs it: `session`, `operator`, `statefulset` or `cupid`.
  std::string via = "session";
  Phase phase = Phase::unknown;
  /// Why it waits or how it has ended, as a sentence and as a stable word.
  std::string reason;
  std::string code;
  std::int64_t ready = 0;
  std::int64_t replicas = 0;
  /// When it was created, when its operator began to run it, and when it came to its final state.
  std::optional<WallTime> started;
  std::optional<WallTime> began;
  std::optional<WallTime> ended;
  std::chrono::seconds duration{};
  std::string chief;
  /// The chief's node.
  std::string node;
  std::int64_t gpus_requested = 0;
  std::optional<std::int64_t> gpus_allocated;
  std::optional<std::vector<MemberStatus>> members;
  std::optional<std::vector<ClusterEvent>> events;
  std::optional<Endpoints> endpoints;
  std::optional<Outcome> outcome;
  /// Whether its operator says that it runs, though some of its pods may not.
  std::optional<bool> active;

  /// The job's own object; a session has only the UID, which is its anchor's.
  ObjectRef object;
  /// Set if this was read from the record of a finished job.
  std::optional<ObjectRef> record;

  // Each of these is shown only where it applies.
  std::optional<std::string> server;
  std::optional<std::string> socket;
  std::optional<std::string> holder;
  std::optional<std::string> expires;
  /// Why the rest may be incomplete.
  std::optional<std::string> problem;
  /// Whether the run's lines are `saved`, `off` or `cut`.
  std::optional<std::string> logs;
  std::optional<std::string> spec;
  std::optional<std::string> submarine_spec;
  std::optional<std::string> priority;
  /// The operator's own word for the phase.
  std::optional<std::string> state;
  std::optional<std::string> chief_pod;
  std::optional<std::string> owner;
  std::optional<std::string> url;
  std::optional<std::string> arguments;
  std::optional<std::string> queue;
  std::optional<KeptResults> results;

  /// Its name as a command takes it, with the namespace.
  [[nodiscard]] std::string as_argument() const {
    return namespace_name.empty() ? name : name + " -n " + namespace_name;
  }

  /// It tells this run from the others of its name.
  [[nodiscard]] std::string run() const {
    return object.uid.empty() ? format_time(started.value_or(WallTime())) : object.uid;
  }

  /// Fields that are written back exactly as another release has stored them. They outrank the typed ones.
  JsonObject as_stored;

  /// Whether it was submitted, rather than brought up from a session file.
  [[nodiscard]] bool is_job() const { return type != session_type; }
  /// An empty `wanted` matches every type.
  [[nodiscard]] bool has_type(const std::string& wanted) const { return wanted.empty() || wanted == type; }
  /// It takes the word in any case, and `pending` also matches a job that is queued or starting.
  [[nodiscard]] bool has_phase(const std::string& wanted) const;
  [[nodiscard]] const std::vector<MemberStatus>& all_members() const;
  [[nodiscard]] bool has_results(KeptResults::State wanted) const { return results && results->state == wanted; }
  /// Null if there is none.
  [[nodiscard]] const MemberStatus* find_member(const std::string& member_name) const;

  /// Fills in what follows from the rest: the duration, the chief's node, and the reason, which comes from the outcome
  /// or else from the first member that is not well.
  void complete(WallTime now);
  /// For replicas that wait for the next run. With no `time_left`, their muster is alive and keeps them.
  void show_as_idle(std::optional<std::chrono::nanoseconds> time_left);
  /// For a job whose results were waiting in a pod that is gone. It no longer counts as a success.
  void lose_results();
};

JsonObject to_json(const MemberStatus& member);
JsonObject to_json(const JobStatus& status);
JobStatus job_status_from(Field stored);

}  // namespace muster
