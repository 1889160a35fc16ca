#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "muster/log.hpp"
#include "muster/plan.hpp"
#include "muster/runtime.hpp"

namespace muster {

/// What ended a session, and why.
struct Outcome {
  enum class Cause : std::uint8_t {
    finished,  ///< What `until` names has exited 0.
    failed,    ///< A program failed, with no restart left.
    stopped,   ///< Someone asked for it.
    error,     ///< muster could not start or keep the session.
  };

  Cause cause = Cause::finished;
  /// What `muster up` exits with.
  int status = 0;
  /// The role, task or replica that it is about, if any.
  std::string source;
  std::string reason;
  std::string hint;
  std::vector<std::string> last_lines;
  /// The cause as a stable word, such as `out_of_memory`. docs/causes.md lists the words.
  std::string code;

  /// Members that have failed besides `source`, all in the same way.
  struct Other {
    std::vector<std::string> sources;
    std::string code;
    std::string reason;
    std::vector<std::string> last_lines;
  };
  std::vector<Other> others;
};

/// `host:port` by `role.port`.
using Endpoints = std::map<std::string, std::string>;

/// One replica of a role, or one copy of a task, through all its restarts.
struct Member {
  enum class State : std::uint8_t { waiting, starting, running, ready, restarting, done, failed, stopped };

  /// As in log lines: `worker-0`, `solve-2` or `solve`.
  std::string name;
  /// Its role or task.
  std::string unit;
  State state = State::waiting;
  /// Why it waits, or how it ended.
  std::string detail;
  int restarts = 0;
  std::string host;
  std::string node;
  /// Whether it belongs to a role.
  bool is_replica = false;
  /// The cause behind `detail`, as a stable word. It is empty when `detail` is.
  std::string code;
};

struct Event {
  /// Later releases may add types.
  enum class Type : std::uint8_t {
    member,  ///< `member` has changed.
    ready,   ///< Every role, and `ready_after`, is ready; see `endpoints`. It comes once.
    notice,  ///< `message` is worth telling the user.
    ending,  ///< `outcome` is settled, and teardown comes next.
    end,     ///< Everything is gone; see `outcome`. It comes last.
  };

  Type type = Type::notice;
  Member member;
  Endpoints endpoints;
  std::string message;
  Outcome outcome;
};

struct SessionOptions {
  /// Run processes on this machine, instead of pods.
  bool local = false;
  /// As for kubectl; empty for its defaults.
  std::string kubeconfig;
  std::string context;
  std::string namespace_name;
  bool exec_via_kubectl = false;

  /// The limit for start-up, and for each later wait for a replica. Zero means no limit.
  Duration timeout = std::chrono::minutes(10);
  /// How long the cluster keeps the session once it no longer hears from the coordinator.
  Duration lease = std::chrono::minutes(10);
  Duration keep_on_failure{};
  /// Replace a session of the same name, whoever holds it.
  bool take_over = false;
  /// A session of the same name that was started with the same identity is replaced without `take_over`.
  std::string identity;

  /// A Deployment in the namespace, such as the coordinator's own, whose deletion removes the session too.
  std::string owner_deployment;
  /// The host in NodePort endpoints, instead of a node's own address.
  std::string node_address;
  /// On this machine: ports to use if they are free, by `member.port`, as in `store-0.http`.
  Ports preferred_ports;

  /// Where records and saved logs go; empty for the default.
  std::string state_folder;
  bool save_logs = true;

  /// These two are called on the loop. They must neither block nor throw.
  std::function<void(const LogLines&)> on_log;
  std::function<void(const Event&)> on_event;
  /// Awaited after lines were passed on. While it waits, the program that wrote them is slowed.
  std::function<Task<>()> log_room;

  /// For a detached coordinator: the UID of the anchor that was made for it, and that owns its own pod.
  std::string inherited_anchor;

  /// Kubernetes objects as JSON, which are created before the first pod unless they exist. The first ones go with the
  /// session, and the lasting ones stay.
  std::vector<std::string> objects;
  std::vector<std::string> lasting_objects;
};

class Coordinator;

/// A set of roles and tasks that start in order and end together. It must outlive the tasks that it returns.
class Session {
 public:
  /// Creates nothing yet. Throws `InputError`.
  Session(Plan plan, SessionOptions options);
  ~Session();

  /// Runs the session, once, and returns when all of it is gone. Failures come back in the outcome.
  /// If it is cancelled, it tears the session down first, and then throws `Cancelled`.
  Task<Outcome> run();

  /// Adds to the graph, before or during `run`. Throws `InputError`, and then changes nothing.
  void add(RoleSpec role);
  void add(TaskSpec task);
  /// Stops a role or task and waits until it is gone. Throws `InputError` if something else needs it.
  Task<> remove(std::string name);

  /// Adds replicas to a role, or removes its last ones, and waits until they are ready or gone. Throws `InputError` for
  /// a role that cannot be scaled, and `Error` if that takes longer than the timeout.
  Task<> scale(std::string role, int replicas);
  /// Waits until a role or task is ready. Returns false if it is removed, or it or the session fails or ends, first.
  Task<bool> ready(std::string name);
  /// Copies a file or folder to all replicas of a role, and later to their replacements.
  /// A relative `remote` is in the workspace. Throws `Error` if a replica is not ready within the timeout.
  Task<> deliver(std::string role, std::string local, std::string remote);
  [[nodiscard]] std::vector<Member> members() const;

  /// Begins teardown. A session that is already ending keeps its outcome.
  void stop(std::string reason, int status = 0);
  /// Skips the grace periods of teardown. Results that are being collected get ten more seconds, and a second call
  /// gives them up.
  void hurry();

 private:
  std::unique_ptr<Coordinator> coordinator_;
};

}  // namespace muster
