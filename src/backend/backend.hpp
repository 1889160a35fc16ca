#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "muster/session.hpp"
#include "plan/graph.hpp"
#include "process/agent_client.hpp"
#include "runtime/stream.hpp"
#include "status/summary.hpp"

namespace muster {

using Evaluator = std::function<std::string(const Value&)>;

struct ReplicaRequest {
  RoleSpec role;
  int index = 0;
  Evaluator evaluate;
  /// Gives the handlers for one container's program.
  std::function<ProcessIo(const std::string& container)> io;
  /// The IP addresses of the replicas in the role's `hosts`, by pod name.
  Labels hosts;
  /// It is made before its turn. Nothing of the role's starts, and `io` and `hosts` are not used, until `admit`.
  bool is_early = false;
  /// The member's restarts when this run began, and the name of its program, as `Command::name` has it.
  int restarts = 0;
  std::string program;
  /// These two are for a run that an earlier coordinator has begun. With the first, the replica is not made if it is
  /// missing. With the second, its program is not started either.
  bool must_exist = false;
  bool is_only_adopted = false;
  /// As `LocalLauncher` has it.
  std::string python_hook;

  /// Drops what refers to the session that has asked, which the replica is about to outlive.
  void forget_session();
};

/// The variables that tell a replica or an `each` task who it is.
Environment identity_of(const RoleSpec& role, const Evaluator& evaluate);
/// One container's program. Its argv is empty for an idle replica.
Command command_of(const ReplicaRequest& request, const Container& container);

/// Whether a role's program waits for `Replica::release`.
inline bool awaits_release(const RoleSpec& role) { return !role.files.empty() || !role.setup.empty(); }

/// One object that a backend would create, or a role's replicas. They are made one at a time, since together they can
/// take gigabytes.
struct Described {
  std::function<JsonObject(int index)> make;
  int count = 1;
};

struct ReplicaStatus {
  std::string host;
  std::string node;
  /// Why it is not further along.
  Cause waiting;
  /// Commands can run in it.
  bool open = false;
  /// Its program has started, and its probe has passed if the backend runs probes.
  bool ready = false;
  /// Its workspace can no longer be reached, because its pod or its node is gone.
  bool lost = false;
  /// The cluster has begun to end it, although its program may still run.
  bool doomed = false;
  /// Its program has been started in it before, so it has had its files.
  bool has_had_program = false;
  /// Its program's lines are being read, or it has no program that runs. So it can be removed without losing any.
  bool is_followed = false;
  /// Its program can start in it again, once it is halted.
  bool can_restart = false;
  /// Its workspace serves several sessions, so it may hold an earlier one's files.
  bool is_warm = false;
  /// Set after the output that led up to it has been handled. With the code `agent_unfit`, its program has not run, and
  /// another replica is to be made in its place.
  std::optional<Exit> exit;
  /// The container that `exit` is about.
  std::string culprit;
  /// What a command in it starts with, where the place does not supply that by itself.
  Environment env;
  std::string workdir;
};

/// The place of one replica. A restart makes a new one, unless it is in place.
class Replica : public Launcher {
 public:
  /// Brings it up and keeps it, even after its program has exited. Cancellation stops and removes it, and the backend
  /// puts a limit on how long that takes.
  virtual Task<> live() = 0;
  /// Tells one that was made early or halted that its turn has come, and gives it the values that hold now.
  virtual void admit(ReplicaRequest request) = 0;
  /// Stops its program in good order, if it can, and returns when that and its tasks are gone.
  virtual Task<> halt() = 0;
  /// Whether it could serve another session, once it is halted.
  [[nodiscard]] virtual bool can_stay() const { return false; }
  /// For one that is halted and stays. It forgets its session, and waits for the next `admit` and `release`.
  virtual void rest() {}
  /// Throws `Error` if it cannot be looked into.
  virtual Task<agent::Inspection> inspect(agent::Inspect wanted) = 0;
  /// Lets the program start. A role with files or a setup waits for this, once it is open.
  virtual void release() = 0;
  /// The agent that shares its files and sockets. Ask for it once the replica is open.
  virtual std::shared_ptr<AgentClient> agent() = 0;
  /// An agent that reaches its workspace and volumes even after its program has exited, for a role that collects
  /// results.
  virtual std::shared_ptr<AgentClient> keeper() = 0;
  /// Runs commands in one of its containers, or in the main one if the name is empty.
  virtual Launcher& container(const std::string& name) = 0;
  virtual Task<bool> listens_on(int port) = 0;
  virtual Task<std::unique_ptr<ByteStream>> connect(int port) = 0;

  ReplicaStatus status;
  Notifier changed;
};

/// How a backend tells its session of a queue. Each has the meaning of the state machine's input of its name.
struct GangListener {
  /// The names of the pods that the session has or still needs.
  std::function<std::set<std::string>()> pods_needed;
  std::function<void(Cause)> queued;
  std::function<void()> admitted;
  std::function<void(Cause)> requeue;
  /// Waiting cannot help.
  std::function<void(Cause)> refused;
};

/// How a backend reaches its session. These are called on the loop, and never throw.
struct BackendListener {
  std::function<void(const std::string&)> notice;
  /// The session can no longer be kept.
  std::function<void(Cause)> lost;
  /// `muster delete` on another machine asks the session to stop.
  std::function<void()> asked_to_stop;
  std::function<Summary()> summary;
  /// Gives what a successor needs. It gives nothing for a session that cannot be adopted.
  std::function<std::string()> saved_state;
  GangListener gang;
};

/// A coordinator's right to a session that can be adopted.
struct Custody {
  /// It locks the saved state. The coordinator leaves it with the agents, and in its run's folder.
  std::string key;
  /// These two are for `muster attach`: the anchor, and the epoch that it must still have, unless that is 0.
  std::string anchor_uid;
  std::int64_t earlier_epoch = 0;
  bool anchor_is_job = true;
};

/// Where replicas run. It must outlive its replicas.
class Backend {
 public:
  /// What a session has to do differently from one backend to another.
  struct Traits {
    /// The backend runs a role's tcp, http and exec probes itself.
    bool runs_probes = false;
    /// A replica's IP address is known only once it exists.
    bool assigns_addresses_late = false;
    /// All replicas share the coordinator's processes and files, so MPI needs no daemons.
    bool shares_one_machine = false;
  };

  /// For the session's status. The namespace and server are empty where there are none.
  struct Place {
    std::string backend;
    std::string namespace_name;
    std::string server;
  };

  virtual ~Backend() = default;

  [[nodiscard]] virtual Traits traits() const = 0;
  [[nodiscard]] virtual Place place() const = 0;
  /// Throws `InputError` for what cannot run here. It does no I/O that waits.
  virtual void check(const Plan& plan) const = 0;
  /// Throws `InputError` if this process may not open the descriptors that the plan needs here.
  virtual void check_descriptors(const Plan& plan) const = 0;

  /// Takes the session's name, or throws.
  virtual Task<> claim() = 0;
  /// It is called before `claim`, for a session that can be adopted.
  virtual void take_custody(const Custody&) {}
  /// It is called before `claim`, which then takes over the replicas that an earlier session has left idle under this
  /// name. With `stay`, new replicas are made so that they can serve later sessions too.
  virtual void use_warm_replicas(bool /*stay*/) {}
  /// How many of the idle replicas that it has taken over have not been looked at yet.
  [[nodiscard]] virtual std::size_t untouched_replicas() const { return 0; }
  /// From now on a cancelled replica is left as it is, and `release` leaves them all idle for that long. It returns
  /// false, and has said why, if that cannot be done.
  virtual bool leave_idle(Duration) { return false; }
  /// The session's verdict is settled. With `for_good`, it has been deleted or lost.
  virtual void session_ends(bool /*for_good*/) {}
  /// These two hold after `claim`. The state is the predecessor's, and is empty if there was none.
  [[nodiscard]] virtual std::string inherited_state() const { return ""; }
  [[nodiscard]] virtual std::int64_t epoch() const { return 0; }
  /// These two hold after `claim` too. No replica of a gang runs before all exist, so none may wait to be made.
  [[nodiscard]] virtual bool is_gang() const { return false; }
  /// It is empty if the session is in no queue.
  [[nodiscard]] virtual std::string queue() const { return ""; }
  /// Waits until a successor would find the listener's saved state as it is now, but only briefly.
  virtual Task<> until_saved() { co_return; }
  /// Runs from `claim` until after `release`, and reports to the listener.
  virtual Task<> maintain() = 0;
  /// Removes what the replicas needed, once they have ended, but keeps the name. It returns when those who look from
  /// elsewhere see the listener's summary.
  virtual Task<> empty_out() { co_return; }
  /// Removes the rest, once the replicas have ended. It is also called after a claim that failed or was cancelled.
  /// Throws `Error` naming what it had to leave.
  virtual Task<> release() = 0;

  virtual Task<> add_service(ServicePlan service) = 0;
  /// Does nothing if it was not made.
  virtual Task<> remove_service(std::string name) = 0;
  /// Waits for a Service's addresses, by port name. It gives none if the replicas' own addresses serve.
  virtual Task<Endpoints> exposed(ServicePlan service) = 0;
  /// Whether it is worth making a role's replicas before their turn, and possible.
  [[nodiscard]] virtual bool can_hold(const RoleSpec& role) const = 0;
  virtual std::shared_ptr<Replica> make_replica(ReplicaRequest request) = 0;
  /// Lets a replica live for as long as this session needs it.
  virtual Task<> host(std::shared_ptr<Replica> replica) { co_await replica->live(); }
  /// Says that the listener's summary may have changed.
  virtual void summary_changed() = 0;

  /// A name for a replica that holds before it exists, and through restarts.
  [[nodiscard]] virtual std::string stable_host(const RoleSpec& role, int index) const = 0;
  /// Where replicas reach the coordinator.
  [[nodiscard]] virtual std::string coordinator_host() const = 0;
  /// The number that a member's port really has. `key` names the member and the port.
  virtual int port(const std::string& key, int declared) = 0;
  /// What stands for a variable that the place gives a role's containers.
  [[nodiscard]] virtual std::string variable(const std::string& name) const = 0;
  [[nodiscard]] virtual std::string workspace(const RoleSpec& role, int index) const = 0;
  [[nodiscard]] virtual std::string volume_path(const RoleSpec& role, int index, const Volume& volume) const = 0;

  /// What it would create for the plan, for a dry run. `evaluator` gives the values of one replica. The plan must
  /// outlive the result.
  [[nodiscard]] virtual std::vector<Described> describe(
      const Plan& plan, const std::function<Evaluator(const RoleSpec&, int index)>& evaluator) const = 0;
  /// The kind and name of each object that the session has or will have in a cluster.
  [[nodiscard]] virtual std::vector<std::pair<std::string, std::string>> objects(const Plan& plan) const = 0;
};

/// The options outlive the backend.
using BackendFactory = std::function<std::unique_ptr<Backend>(const Plan&, const SessionOptions&, BackendListener)>;

/// Makes the backend that the options choose: this machine, or Kubernetes.
std::unique_ptr<Backend> make_backend(const Plan& plan, const SessionOptions& options, BackendListener listener);

}  // namespace muster
