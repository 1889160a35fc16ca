#pragma once

#include "backend/backend.hpp"
#include "session/files/earlier_results.hpp"

namespace muster {

/// Copies what a role's `collect` names from one replica, whose name is `name`. A path that is not there is only worth
/// a notice, since often just one replica writes a given result. Any other failure throws `Error`, once every path has
/// been tried. In a warm replica, a notice also names what was written before the session `began`.
Task<> collect_results(Replica& replica, RoleSpec role, std::string name, Evaluator evaluate, EarlierResults& earlier,
                       TimePoint began, std::function<void(const std::string&)> notice);

}  // namespace muster
