#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "backend/backend.hpp"
#include "session/archive.hpp"
#include "session/journal.hpp"

namespace muster {

struct Unit;

/// One replica of a role, or one run of a task, through all its restarts.
struct Instance {
  Unit* unit = nullptr;
  int index = 0;
  Member member;
  /// A role's current replica, until that has ended.
  std::shared_ptr<Replica> replica;
  /// The current run's main output.
  LogSource* log = nullptr;
  Notifier changed;
  bool returning = false;
  /// When each step of its first start began.
  JsonArray timeline;
  /// The role has shrunk below it. It stays in its place, since others may point to it, and serves again if the role
  /// grows.
  bool retired = false;
  /// A task keeps it running.
  bool kept = false;

  /// Exiting 0 counts too.
  [[nodiscard]] bool is_ready() const noexcept {
    return member.state == Member::State::ready || member.state == Member::State::done;
  }
};

/// Content that every replica of a role gets before its program starts, or as soon as it is added.
struct Delivery {
  Package package;
  Value remote;
};

/// A role or a task.
struct Unit {
  std::string name;
  std::optional<RoleSpec> role;
  std::optional<TaskSpec> task;
  std::deque<Instance> instances;
  /// How many of them are not retired.
  int width = 0;
  Notifier grown;
  std::vector<Delivery> deliveries;
  std::vector<ServicePlan> services;
  /// Why an optional task has failed.
  std::optional<Outcome> failure;
  int ready_count = 0;
  int done_count = 0;
  /// Instances that are being restarted, and are not ready again yet.
  int returning_count = 0;
  /// Set when enough of it is first ready. A later restart does not take it back.
  Latch ready;
  Latch dismissed;
  Latch gone;
};

/// A session's roles and tasks as they are now, and what its values mean at this moment.
class LiveGraph {
 public:
  /// `backend` must outlive it.
  LiveGraph(Plan plan, Backend& backend);

  /// Throws `InputError`, and then changes nothing.
  std::shared_ptr<Unit> add(RoleSpec role);
  std::shared_ptr<Unit> add(TaskSpec task);
  /// Adds or retires a role's last replicas. Throws `InputError`, and then changes nothing.
  void resize(Unit& unit, int replicas);
  /// Throws `InputError` if the plan would not hold without it.
  void check_removal(const std::string& name) const;
  void erase(const std::string& name);

  [[nodiscard]] const Plan& plan() const noexcept { return plan_; }
  [[nodiscard]] const std::map<std::string, std::shared_ptr<Unit>>& units() const noexcept { return units_; }
  /// Throws `InputError`.
  [[nodiscard]] std::shared_ptr<Unit> unit(const std::string& name) const;
  /// The role that a unit is, or runs in; null for a task beside the coordinator.
  [[nodiscard]] Unit* home_of(const Unit& unit) const;

  /// Evaluates values as that instance of `holder` sees them. It must not outlive `holder`.
  Evaluator evaluator(const Unit& holder, int index);
  /// Waits for the IP addresses that the unit's values use, where they are sure to come without it.
  Task<> await_addresses(const Unit& holder);
  /// `host:port`, by IP address if that is known.
  std::string address(const Unit& unit, int index, const std::string& port);
  int port(const Unit& unit, int index, const std::string& name);

 private:
  void check(const Plan& plan) const;
  std::shared_ptr<Unit> make_unit(const std::string& name);
  void set_width(Unit& unit);
  [[nodiscard]] std::string describe_ready(const Unit& unit, const std::string& what) const;
  std::string resolve(const Reference& reference, const Unit& holder, int index);
  [[nodiscard]] std::string host(const Unit& unit, int index, bool lasting) const;

  Plan plan_;
  Backend& backend_;
  std::map<std::string, std::shared_ptr<Unit>> units_;
};

}  // namespace muster
