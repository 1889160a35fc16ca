#pragma once

// Files that go to, or come from, all replicas of a running role at once. Each replica gets its turn, and then the
// first failure is thrown as `Error`.

#include "session/supervisor.hpp"

namespace muster {

/// Returns once every replica has it. Replacements get it from then on.
Task<> deliver_to_all(Supervisor& supervisor, Unit& unit, Delivery delivery);
/// Copies what the role's `collect` names.
Task<> collect_results(LiveGraph& graph, Unit& unit, std::function<void(const std::string&)> notice);

}  // namespace muster
