#pragma once

#include <optional>
#include <set>

#include "agent/child/child.hpp"
#include "agent/child/spool.hpp"
#include "agent/program/settings.hpp"
#include "agent/protocol/link.hpp"

namespace muster::agent {

/// The programs that one agent runs: the role's own, tasks, guests' commands and MPI's ranks.
class Runs {
 public:
  /// The settings must outlive it.
  explicit Runs(const Settings& settings) : settings_(settings) {}

  // Each of these answers one request, and returns once it has sent `ended`. If the channel closes first, the program
  // is stopped. Only a coordinator's programs have their output kept on disk.
  Task<> run(Channel& channel, Program program, bool for_coordinator);
  Task<> run_role(Channel& channel, Program changes);
  Task<> run_rank(Channel& channel, Rank rank);

  /// Ends all that run now, and tells their clients that this was not their programs' own doing.
  void interrupt(Urge urge);
  /// Waits until the coordinator has been sent all of its programs' output.
  Task<> until_all_is_sent();
  /// Waits until the container's runtime has read all of the role's output. Some drop the rest when a container exits.
  Task<> until_mirrored();

  /// Waits until the role's program has ended.
  Task<> until_role_has_ended() { return role_ended_.wait(); }
  [[nodiscard]] bool has_role() const noexcept { return role_grace_.has_value(); }
  [[nodiscard]] Duration role_grace() const noexcept { return role_grace_.value_or(Duration()); }
  /// The role's status as a shell would report it.
  [[nodiscard]] std::optional<int> role_status() const noexcept { return role_status_; }

 private:
  /// It is known to its `Runs` for as long as it lives.
  struct Run {
    Run(Runs& owner, Channel& client, bool is_kept);
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run();
    Task<> until_urged(Urge urge);
    Task<> forward();
    /// Sends the output that `work` adds to the spool, and then its ending.
    Task<> report(Task<Ending> work);

    Runs& runs;
    Channel& channel;
    bool for_coordinator;
    Spool spool;
    Urge interruption = Urge::none;
    Notifier interrupted;
    Latch started;
    Latch over;
    std::exception_ptr failure;
  };

  Task<Ending> execute(Run& run, Program program, ChildIo io);
  Task<Ending> execute_role(Run& run, Program program);
  Task<Ending> read_rank(Run& run, Rank rank);
  Task<> mirror(Stream stream, std::string_view bytes);

  const Settings& settings_;
  std::set<Run*> all_;
  Notifier changed_;
  /// The role's variables whose values were not yet known when the pod was made.
  std::map<std::string, std::string> late_env_;
  std::optional<Duration> role_grace_;
  std::optional<int> role_status_;
  Latch role_ended_;
  std::map<Stream, AsyncFd> mirrors_;
};

}  // namespace muster::agent
