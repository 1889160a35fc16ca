#pragma once

#include "cli/commands.hpp"
#include "drivers/driver.hpp"

namespace muster::cli {

/// Runs a plan in the foreground, with its output, progress and control socket; or prints it, for a dry run.
/// Meanwhile signals stop the session instead of cancelling the command. Returns muster's exit status.
Task<int> run_attached(Context& context, Plan plan, SessionOptions options, Driver* driver = nullptr);

}  // namespace muster::cli
