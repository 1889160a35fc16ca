#pragma once

// A session's state as its users see it.

#include "session/machine/state.hpp"
#include "status/summary.hpp"

namespace muster::machine {

Member to_member(const std::string& unit, const MemberState& member, bool is_replica);
/// The replicas of all roles, and then the members of all tasks. It leaves out those that scaling has removed.
std::vector<MemberId> shown_members(const SessionState& state);
/// Once the session is being released, its phase is the one that it ends with.
Phase phase_of(const SessionState& state);
Summary summary_of(const SessionState& state);

}  // namespace muster::machine
