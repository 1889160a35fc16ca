#pragma once

// A session's state as JSON. Nothing stores it yet, so its form is not fixed.

#include "runtime/json.hpp"
#include "session/machine/state.hpp"

namespace muster::machine {

Json save_state(const SessionState& state);
/// Throws `Error`.
SessionState restore_state(const Json& saved);

}  // namespace muster::machine
