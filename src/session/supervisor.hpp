#pragma once

#include <functional>

#include "runtime/semaphore.hpp"
#include "session/cohort.hpp"
#include "session/live_graph.hpp"
#include "session/remote_shell.hpp"
#include "session/transfer.hpp"

namespace muster {

/// Runs units: order, readiness, file delivery and restarts. It reports, and the coordinator decides what ends.
class Supervisor {
 public:
  struct Reports {
    std::function<void(const Instance&)> changed;
    /// Something has failed for good. Its replica is kept until the unit is cancelled.
    std::function<void(Unit&, Outcome)> failed;
  };

  /// All references must outlive it. Once `ending` is set, nothing more is started.
  Supervisor(LiveGraph& graph, Backend& backend, Journal& journal, Duration timeout, const Latch& ending,
             Reports reports)
      : graph_(graph),
        backend_(backend),
        journal_(journal),
        timeout_(timeout),
        ending_(ending),
        reports_(std::move(reports)),
        cohorts_(graph.plan().restart_limit) {}

  /// Runs until cancelled, which stops and removes all of the unit.
  Task<> run(Unit& unit);
  /// Sends one delivery to a replica that is open.
  Task<> deliver(Instance& instance, Delivery delivery);
  void set(Instance& instance, Member::State state, std::string detail = "");
  void stop_restarting() { cohorts_.close(); }

 private:
  /// Hears how one run of an instance ended, while its replica is still there.
  using Ended = std::function<void(const Exit&, const std::string& source, const std::vector<std::string>& last_lines)>;

  Task<> await_turn(Unit& unit);
  Task<> keep_until_retired(Instance& instance, Restart policy);
  Task<> keep_running(Instance& instance, Restart policy, std::shared_ptr<Cohort> cohort);
  Task<> await_hosts(Instance& instance, std::vector<Instance*> hosts);
  Task<> run_beside_hosts(Instance& instance, const RoleSpec& role, Ended ended);
  Task<> run_replica(Instance& instance, const RoleSpec& role, NamedReplicas hosts, Ended ended);
  Task<> bring_up(Instance& instance, const RoleSpec& role);
  Task<> run_task(Instance& instance, const TaskSpec& task, Ended ended);
  Task<Exit> launch_task(Instance& instance, const TaskSpec& task, std::vector<Instance*> hosts, Latch& started);
  Task<> probe(Instance& instance, const Probe& probe, Replica* replica, Command surroundings);
  Task<> limit_start(Instance& instance);
  Command command_of(const Unit& unit, const TaskSpec& task, int index);

  LiveGraph& graph_;
  Backend& backend_;
  Journal& journal_;
  Duration timeout_;
  const Latch& ending_;
  Reports reports_;
  Cohorts cohorts_;
  Semaphore deliveries_{transfers_at_once};
};

/// The outcome when `instance` was not ready in time.
Outcome timed_out(const Instance& instance, Duration timeout);

}  // namespace muster
