#pragma once

#include <list>
#include <optional>

#include "agent/child/child.hpp"
#include "agent/inspect/processes.hpp"
#include "agent/program/run.hpp"
#include "agent/program/settings.hpp"

namespace muster::agent {

/// The programs that one agent runs: the role's own, tasks, guests' commands and MPI's ranks.
class Runs {
 public:
  /// The settings must outlive it.
  explicit Runs(const Settings& settings) : settings_(settings) {}

  // Each of these answers one request. The one that has started a program returns when that has ended and its last
  // client has had all. If a client closes its channel first, the program is stopped. Only a coordinator's programs
  // have their output kept on disk.
  Task<> run(Channel& channel, Program program, bool for_coordinator);
  Task<> run_role(Channel& channel, Program changes);
  Task<> run_rank(Channel& channel, Rank rank);

  /// Ends all that run now, and tells their clients that this was not their programs' own doing.
  void interrupt(Urge urge);
  /// The same, because the container is to end. The role's program is not started any more.
  void terminate();
  /// Waits until the coordinator has been sent all the output of the programs that it follows.
  Task<> until_all_is_sent();
  /// Waits until the container's runtime has read all of the role's output. Some drop the rest when a container exits.
  Task<> until_mirrored();
  Task<Inspection> inspect(Inspect wanted);

  /// Waits until the role's program has ended, and has not been started again.
  Task<> until_role_has_ended();
  [[nodiscard]] bool role_has_ended() const noexcept { return role_status_.has_value(); }
  [[nodiscard]] bool has_role() const noexcept { return role_grace_.has_value(); }
  [[nodiscard]] Duration role_grace() const noexcept { return role_grace_.value_or(Duration()); }
  /// The role's status as a shell would report it.
  [[nodiscard]] std::optional<int> role_status() const noexcept { return role_status_; }

 private:
  struct Entry {
    std::string name;
    bool is_kept = false;
    bool for_coordinator = false;
    std::shared_ptr<Run> run;
    /// It is 0 unless it has a guard now.
    pid_t guard = 0;
  };
  /// What a successor needs of a kept program that its predecessor was done with, and may not have noted.
  struct Past {
    std::string name;
    Offsets sent;
    Ending ending;
  };

  /// Whether the request is only to follow a program, which an earlier coordinator may have started.
  [[nodiscard]] bool is_known(const Program& program) const;
  Task<> follow(Channel& channel, std::string name);
  Task<> start(Channel& channel, Entry entry, std::function<Task<Ending>(Entry&)> work);
  Task<Ending> execute(Entry& entry, Program program, ChildIo io);
  Task<Ending> execute_role(Entry& entry, Program program);
  Task<Ending> read_rank(Run& run, Channel& channel, Rank rank);
  Task<> watch_memory(Run& run);
  Task<> mirror(Stream stream, std::string_view bytes);
  void prepare(Program& program);

  const Settings& settings_;
  std::list<Entry> all_;
  std::deque<Past> past_;
  Notifier changed_;
  /// The role's variables whose values differ from those that the pod was made with.
  std::map<std::string, std::string> late_env_;
  /// It is unset until the first program starts, and empty if the hook cannot be written.
  std::optional<std::string> python_hook_;
  std::optional<Duration> role_grace_;
  std::optional<int> role_status_;
  std::shared_ptr<Run> role_;
  std::uint64_t peak_memory_ = 0;
  bool is_terminated_ = false;
  std::map<Stream, AsyncFd> mirrors_;
};

}  // namespace muster::agent
