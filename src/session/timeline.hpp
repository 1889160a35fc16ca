#pragma once

#include <vector>

#include "session/machine/state.hpp"
#include "status/job_status.hpp"

namespace muster {

/// Adds the step at which a member now is to the timeline of its first start, if that is a new one.
void note_step(std::vector<Step>& timeline, const machine::MemberState& member, WallTime now);

}  // namespace muster
