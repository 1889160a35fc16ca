#pragma once

#include <memory>
#include <optional>
#include <string>

#include "muster/session.hpp"
#include "runtime/text.hpp"
#include "session/supervisor.hpp"

namespace muster {

/// Runs one session from claim to release, and decides what ends it. `Session` documents the calls that they share.
class Coordinator {
 public:
  Coordinator(Plan plan, SessionOptions options);

  Task<Outcome> run();
  void add(RoleSpec role);
  void add(TaskSpec task);
  Task<> remove(std::string name);
  Task<> scale(std::string role, int replicas);
  Task<bool> ready(std::string name);
  Task<> deliver(std::string role, std::string local, std::string remote);
  [[nodiscard]] std::vector<Member> members() const;
  void stop(std::string reason, int status);
  void hurry();

  /// Waits until the session has its name, and returns its run's folder; empty if it could not be made.
  Task<RunFolder> opened();
  [[nodiscard]] bool is_role(const std::string& name) const { return graph_.unit(name)->role.has_value(); }
  /// The session as `muster get` shows it, and as its record keeps it.
  [[nodiscard]] JsonObject status() const;
  /// The environment, folder and ports of a replica, for `muster exec`, `cp` and `forward` on this machine.
  JsonObject surroundings(const std::string& replica);
  /// The addresses of a role or task that is ready: its Services' if it is exposed. It may wait for a load balancer.
  Task<Endpoints> endpoints(std::string name);
  /// A replica's or task's own `host:port`, whatever Service stands before it.
  std::string address(const std::string& name, int index, const std::string& port) {
    return graph_.address(*graph_.unit(name), index, port);
  }
  /// Why an optional task has failed, if it has.
  [[nodiscard]] std::optional<Outcome> failure(const std::string& name) const {
    return has(name) ? graph_.unit(name)->failure : std::nullopt;
  }
  [[nodiscard]] bool has(const std::string& name) const { return graph_.units().contains(name); }
  /// The kind and name of each object that the session has or will have in the cluster.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> objects() const;
  [[nodiscard]] const Plan& plan() const noexcept { return graph_.plan(); }
  /// What it would create, as YAML documents.
  std::string dry_run();

  /// Awaited when the replicas are gone and the name is still held. It must not throw, and needs a limit of its own.
  std::function<Task<>()> before_release;

 private:
  Task<> conduct(Scope& scope);
  Task<bool> claim();
  Task<> run_units(Scope& scope);
  Task<> run_unit(std::shared_ptr<Unit> unit);
  void start(std::shared_ptr<Unit> unit);
  Task<> start_up();
  Task<> await_roles();
  Task<> keep_deadline();
  /// Ends the session after `until` has succeeded, once the roles with `finish_within` have had their time.
  Task<> conclude();
  Task<> dismiss(bool roles);
  Task<> collect(Unit& unit);
  Task<> release();

  void member_changed(const Instance& instance);
  void unit_failed(Unit& unit, Outcome outcome);
  [[nodiscard]] bool holds_up_start(const Unit& unit) const;
  void set_phase(std::string phase);
  [[nodiscard]] JsonObject summary() const;
  void publish();
  void end(Outcome outcome);
  void end(const std::exception& error);
  /// Something went wrong during teardown: a success is one no longer.
  void spoil(const std::string& problem);
  void notice(const std::string& message) const;
  void emit(const Event& event) const;

  SessionOptions options_;
  std::unique_ptr<Backend> backend_;
  LiveGraph graph_;
  Journal journal_;
  Latch ending_;
  Supervisor supervisor_;

  std::string phase_ = "Starting";
  WallTime started_at_ = std::chrono::system_clock::now();
  std::optional<WallTime> ended_at_;
  TimePoint start_deadline_ = TimePoint::max();
  Endpoints endpoints_;
  Outcome outcome_;
  Latch opened_;
  Latch announced_;
  Latch stop_asked_;
  Latch hurried_;
  /// The backend can no longer be reached, or the session is no longer ours.
  Latch lost_;
  /// Owns the units, while they can be added.
  Scope* units_ = nullptr;
  bool has_run_ = false;
  bool concluding_ = false;
};

}  // namespace muster
