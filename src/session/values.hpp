#pragma once

#include <string>

#include "backend/backend.hpp"
#include "session/machine/machine.hpp"

namespace muster {

/// What a plan's `{{…}}` values mean at this moment. Both references must outlive it and its evaluators.
class Values {
 public:
  Values(const machine::SessionState& state, Backend& backend) : state_(state), backend_(backend) {}

  /// The lists of all of a role's hosts or addresses that have been made, by the unit that has asked and its words.
  using Lists = std::map<std::pair<std::string, std::string>, std::string>;

  /// Evaluates values as that member sees them. For an `mpi` task, the index is that of the replica. Evaluators that
  /// share `lists` make each list once, which is right only while the state does not change.
  [[nodiscard]] Evaluator evaluator(machine::MemberId holder, std::shared_ptr<Lists> lists = nullptr) const;
  /// `host:port`, by IP address if that is known.
  [[nodiscard]] std::string address(const machine::MemberId& member, const std::string& port) const;
  [[nodiscard]] int port(const machine::MemberId& member, const std::string& name) const;

 private:
  /// The role that a unit is, or runs in. It is null for a task beside the coordinator.
  [[nodiscard]] const RoleSpec* home_of(const std::string& unit) const;
  [[nodiscard]] std::string host(const machine::MemberId& member, bool lasting) const;
  [[nodiscard]] std::string describe_ready(const std::string& role, const std::string& what) const;
  [[nodiscard]] std::string resolve(const Reference& reference, const machine::MemberId& holder) const;

  const machine::SessionState& state_;
  Backend& backend_;
};

}  // namespace muster
