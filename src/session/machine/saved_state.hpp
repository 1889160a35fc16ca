#pragma once

// What a successor needs of a session's state, as JSON. It leaves out what the plan, the pods and their agents can tell
// again, and members that are alike share one entry, so it stays small and changes rarely. docs/state.md has the
// format.

#include "runtime/json.hpp"
#include "session/machine/state.hpp"

namespace muster::machine {

Json save_state(const SessionState& state);
/// The state's first input must be `Adopted`. Unless it `has_results`, what was collected before is collected again, or
/// counts as lost. Throws `Error`.
SessionState restore_state(const Json& saved, const Settings& settings, bool has_results = true);
Plan plan_in(const Json& saved);

}  // namespace muster::machine
