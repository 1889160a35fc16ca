#pragma once

#include <string>
#include <string_view>

#include "muster/plan.hpp"
#include "plan/document.hpp"

namespace muster {

/// As `parse_plan`.
Plan read_plan(const Node& document, const std::string& file, const std::string& name = "");
/// Reads one entry of a session file's `tasks`, for the control API. Throws `InputError`.
TaskSpec parse_task(const std::string& name, std::string_view text);

}  // namespace muster
