#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "muster/session.hpp"
#include "plan/graph.hpp"
#include "process/process.hpp"
#include "runtime/json.hpp"
#include "runtime/stream.hpp"

namespace muster {

using Evaluator = std::function<std::string(const Value&)>;

struct ReplicaRequest {
  RoleSpec role;
  int index = 0;
  Evaluator evaluate;
  /// Gives the handler for one container's output.
  std::function<OutputHandler(const std::string& container)> output;
  /// The IP addresses of the replicas in the role's `hosts`, by pod name.
  Labels hosts;
};

/// The variables that tell a replica or an `each` task who it is.
Environment identity_of(const RoleSpec& role, const Evaluator& evaluate);
/// One container's program. Its argv is empty for an idle replica.
Command command_of(const ReplicaRequest& request, const Container& container);

struct ReplicaStatus {
  std::string host;
  std::string node;
  /// Why it is not further along.
  std::string waiting;
  /// Commands can run in it.
  bool open = false;
  /// Its program has started; and the probe has passed, if the backend runs probes.
  bool ready = false;
  /// Set after the output that led up to it has been handled.
  std::optional<Exit> exit;
  /// The container that `exit` is about.
  std::string culprit;
  /// What a command in it starts with, where the place does not supply that by itself.
  Environment env;
  std::string workdir;
};

/// One life of one replica. A restart makes a new one.
class Replica : public Launcher {
 public:
  /// Brings it up and keeps it, even after its program has exited. Cancellation stops and removes it.
  virtual Task<> live() = 0;
  /// Lets the program start. A role with files waits for this, once it is open.
  virtual Task<> release() = 0;
  /// Reaches its workspace and volumes even after its program has exited, for a role that collects results.
  virtual Launcher& keeper() = 0;
  /// Runs commands in one of its containers; in the main one for an empty name.
  virtual Launcher& container(const std::string& name) = 0;
  virtual Task<bool> listens_on(int port) = 0;
  virtual Task<std::unique_ptr<ByteStream>> connect(int port) = 0;

  ReplicaStatus status;
  Notifier changed;
};

/// Where replicas run. It must outlive its replicas.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Throws `InputError` for what cannot run here. It does no I/O that waits.
  virtual void check(const Plan& plan) const = 0;
  /// Takes the session's name, or throws.
  virtual Task<> claim() = 0;
  /// Runs from `claim` until after `release`. Calls `lost` if the session can no longer be kept.
  virtual Task<> maintain(std::function<void(const Error&)> lost) = 0;
  /// Removes the rest, once the replicas have ended; also after a claim that failed or was cancelled.
  /// Throws `Error` naming what it had to leave.
  virtual Task<> release() = 0;

  virtual Task<> add_service(ServicePlan service) = 0;
  /// Does nothing if it was not made.
  virtual Task<> remove_service(std::string name) = 0;
  /// Waits for a Service's addresses, by port name. Empty if the replicas' own addresses serve.
  virtual Task<Endpoints> exposed(ServicePlan service) = 0;
  virtual std::shared_ptr<Replica> make_replica(ReplicaRequest request) = 0;
  /// For `muster list`.
  virtual void publish(const JsonObject& summary) = 0;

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
  /// All replicas share the coordinator's machine. Otherwise the backend runs their tcp, http and exec probes.
  [[nodiscard]] virtual bool is_local() const = 0;
  /// Empty if local.
  [[nodiscard]] virtual std::string namespace_name() const = 0;
  [[nodiscard]] virtual std::string server() const = 0;
  [[nodiscard]] virtual std::string anchor_kind() const = 0;
};

}  // namespace muster
