#pragma once

#include "cli/parser/command.hpp"

namespace muster::cli {

/// The flags that `[tool.muster]` in the current folder's pyproject.toml gives a command. `run` takes them all, and the
/// other commands only those that say where the project's jobs are. It blocks, and throws `InputError`.
std::vector<std::string> project_defaults(const Command& command, const Command& run);

}  // namespace muster::cli
