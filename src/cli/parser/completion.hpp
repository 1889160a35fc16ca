#pragma once

#include <map>
#include <string>
#include <vector>

namespace muster::cli {

/// Each command's long flags.
using Vocabulary = std::map<std::string, std::vector<std::string>>;

std::string completion_script(const std::string& shell, const Vocabulary& vocabulary);

}  // namespace muster::cli
