#pragma once

#include "drivers/driver.hpp"
#include "drivers/graphscope/instances.hpp"
#include "drivers/graphscope/surroundings.hpp"

namespace muster::graphscope {

/// The task in which GraphScope's own coordinator runs, if muster is to run it.
constexpr const char* coordinator_task = "coordinator";

/// The analytical engine's state and exit status, from a session's status or saved record.
JsonObject describe_engine(const JobStatus& status);

/// Does what GraphScope asks of its launcher while a session runs. docs/graphscope.md has the routes.
class GraphScopeDriver : public Driver {
 public:
  /// `surroundings` is null on this machine, and must outlive the driver otherwise.
  GraphScopeDriver(Stack stack, Surroundings* surroundings, std::string node_address, kube::Notice notice);

  Task<> run(Coordinator& coordinator) override;
  Task<std::optional<JsonObject>> route(Coordinator& coordinator, const http::Request& request) override;
  void on_event(const Event& event) override;
  void hear(const LogLines& lines) override { instances_.hear(lines); }

  /// Call this before the session runs.
  Task<> prepare();
  /// Removes what the session did not own, once that is gone. Returns whether all of it went.
  Task<bool> finish();
  /// Whether starting again would be wrong: the client has gone or asked for the stop, or a successor has taken over.
  [[nodiscard]] bool is_final() const noexcept { return is_final_; }

 private:
  Task<> keep_record(Coordinator& coordinator);
  Task<> await_silence();
  Task<> await_ready();
  void stop_unit(Coordinator& coordinator, bool dangling, std::string reason);
  Task<JsonObject> describe_stack(Coordinator& coordinator);

  [[nodiscard]] JsonArray resources(const Coordinator& coordinator) const;
  Task<JsonObject> set_workspace(std::string session);
  Task<> distribute(Coordinator& coordinator, std::string path);
  Task<JsonObject> instance_route(Coordinator& coordinator, bool opening, std::string kind, std::string id, Field body);

  Stack stack_;
  Surroundings* surroundings_;
  std::string node_address_;
  kube::Notice notice_;
  Instances instances_;

  std::optional<Endpoints> endpoints_;
  std::optional<Outcome> outcome_;

  bool coordinator_exited_ = false;
  bool record_stale_ = true;
  /// It is true if this session has made the instance's workspace, and so may remove it.
  bool owns_workspace_ = false;
  bool opened_ = false;
  std::string session_workspace_;
  std::size_t heartbeats_ = 0;
  bool is_final_ = false;
  bool dangling_ = false;
  Notifier changed_;
};

}  // namespace muster::graphscope
