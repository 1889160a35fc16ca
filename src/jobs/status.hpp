#pragma once

// What the statuses of all kinds of job have in common. No I/O.

#include <string>

#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster {

/// Adds what follows from the rest: `via`, `duration`, the chief's `node`, and a `reason` from the outcome or from the
/// first member that is not well.
void complete_status(JsonObject& status, WallTime now);

/// Whether it was submitted, rather than brought up from a session file.
bool is_job(Field status);
/// Any does for an empty `wanted`.
bool has_type(Field status, const std::string& wanted);
/// In any case; `pending` also takes a session that is starting.
bool has_phase(Field status, const std::string& wanted);
/// Takes `pytorchjob`, `pytorch`, `PyTorchJob` and so on. Throws `InputError`.
std::string job_type(const std::string& typed);

}  // namespace muster
