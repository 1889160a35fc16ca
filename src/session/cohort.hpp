#pragma once

// Who restarts with whom.

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "muster/session.hpp"
#include "process/restart.hpp"

namespace muster {

/// One run of all of a cohort's members.
class Round {
 public:
  /// Runs one member's `life`, which ends once the round is over, and then waits until the others' have ended too.
  Task<> take_part(Task<> life);

  /// Set when a restart is decided.
  Latch over;
  /// Whose exit has caused it.
  std::string source;
  Duration delay{};

 private:
  int living_ = 0;
  Notifier changed_;
};

/// Members that restart as one: a single one, a role or task, or all that name the same group.
struct Cohort {
  RestartCounter counter;
  std::shared_ptr<Round> round = std::make_shared<Round>();
};

class Cohorts {
 public:
  /// `limit` is for the restarts of all cohorts together.
  explicit Cohorts(std::optional<int> limit) : left_(limit) {}

  /// A cohort lasts as long as its members hold it.
  std::shared_ptr<Cohort> of(const Member& member, const Restart& policy);
  /// Decides about a member's exit. For a restart, it ends the cohort's round and makes the next.
  bool restarts(Cohort& cohort, Restart policy, const Exit& exit, const std::string& source);
  /// From now on, a program that has run is not run again.
  void close() { closed_ = true; }

 private:
  std::map<std::string, std::weak_ptr<Cohort>> groups_;
  std::optional<int> left_;
  bool closed_ = false;
};

}  // namespace muster
