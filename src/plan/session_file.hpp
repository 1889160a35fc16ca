#pragma once

#include <string>
#include <string_view>

#include "muster/plan.hpp"

namespace muster {

/// Reads one entry of a session file's `tasks`, for the control API. Throws `InputError`.
TaskSpec parse_task(const std::string& name, std::string_view text);

}  // namespace muster
