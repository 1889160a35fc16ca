#pragma once

// Which of a folder's files are delivered. git applies the ignore rules, those of `.musterignore` included.

#include <optional>
#include <string>
#include <vector>

#include "muster/plan.hpp"
#include "muster/task.hpp"

namespace muster {

constexpr const char* ignore_file = ".musterignore";

/// Paths below a folder, without the folders that lead to them. With no list, all of it is meant.
using Chosen = std::optional<std::vector<std::string>>;

/// Throws `InputError` if git is needed and fails.
Task<Chosen> choose_files(Transfer transfer);

}  // namespace muster
