#pragma once

#include <string>

#include "muster/runtime.hpp"

namespace muster::server {

/// Runs `work` with a new private folder in `$TMPDIR`, and removes that however `work` ends.
Task<> with_scratch_folder(std::function<Task<>(std::string folder)> work);

}  // namespace muster::server
